"""Files, as the command line takes them."""

import os
import warnings
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from itertools import groupby, product
from operator import itemgetter
from typing import Any, NamedTuple

from streamr2.evaluation.job import Job
from streamr2.evaluation.options import LogBatch, Options
from streamr2.evaluation.progress import Progress
from streamr2.evaluation.sample import Sample
from streamr2.evaluation.scorecard import Scorecard, sums_of
from streamr2.files.reader import Reader, gathered
from streamr2.files.request import Request, Rows, matches
from streamr2.files.sources import Source, find_sources
from streamr2.kernel.limits import OVERFLOW

# Rows that are summed together. A batch pays for each of its cells, so more cells want more rows.
BATCH, PERIODS_BATCH, GROUPS_BATCH = 1 << 17, 1 << 19, 1 << 20
JOINED = ""  # the name of actual values from a second file; no column of numbers may have it


class Actuals(NamedTuple):
    """A second file that has the actual values, and the columns that pair its rows with a log's."""

    path: str
    on: tuple[str, ...]


def score_table(paths: Any, job: Job) -> Scorecard:
    options = job.options
    files = list(map(os.fspath, paths if isinstance(paths, list | tuple) else [paths]))
    numbers = list(dict.fromkeys([options.true, *options.predicted()]))
    times = () if options.time is None else (str(job.columns[options.time]),)
    notes: list[str] = []
    request = Request(numbers, options.weight, times, tuple(options.by))
    try:
        ((_, card),) = score_files(files, job, request, notes, sample=job.new_sample())
    except ValueError as error:
        if " --" in str(error):
            error.add_note(
                "The options that start with -- are those of `streamr2 score`. In Python, read "
                "such a file into a dataframe, and pass that."
            )
        raise
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return card


def score_files(
    files: list[str],
    job: Job,
    request: Request,
    notes: list[str],
    actuals: Actuals | None = None,
    apart: bool = False,
    sample: Sample | None = None,
) -> Generator[tuple[str, Scorecard]]:
    """Give each file's name and scorecard if they are wanted `apart`, or else one for them all."""
    options, request = job.options, request._replace(clock=job.clock)
    with ExitStack() as cleanup:
        sources = find_sources(files, cleanup, notes)
        numbers = {source.path: number * apart for number, source in enumerate(sources)}
        reader = Reader(sources, request._replace(ids=actuals.on if actuals else ()), notes)
        batches = ((numbers[source.path], rows) for source, rows in with_progress(reader, cleanup))
        if actuals:
            from streamr2.files.by_id import with_actuals

            truth = find_sources([actuals.path], cleanup, notes)
            if matches(options.true, request.numbers):
                _check_are_other_files(sources, truth)
            wanted = request._replace(
                numbers=[options.true],
                weight=None,
                times=(),
                keys=(),
                ids=actuals.on,
                skip_footer=0,
            )
            known = (rows for _, rows in with_progress(Reader(truth, wanted, notes), cleanup))
            joined = with_actuals(batches, known, " and ".join(actuals.on), notes)
            batches = (
                (number, rows._replace(numbers=rows.numbers | {JOINED: y_true}))
                for number, rows, y_true in cleanup.enter_context(closing(joined))
            )
        size = GROUPS_BATCH if options.by else PERIODS_BATCH if options.every else BATCH
        by_file = groupby(batches, itemgetter(0))
        current = next(by_file, None)
        for number, source in enumerate(sources if apart else sources[:1]):
            if not current or current[0] != number:
                yield source.name, job.empty()
                continue
            joint = gathered(map(itemgetter(1), current[1]), size)
            try:
                card = job.summed((_log_batch(rows, options) for rows in joint), sample=sample)
            except ValueError as error:
                if str(error) != OVERFLOW:  # the reader's own refusals name their file
                    raise
                raise ValueError(f"{source.name if apart else ', '.join(files)}: {error}") from None
            current = next(by_file, None)
            yield source.name, Scorecard(sums_of(card).with_keys_typed())


def _check_are_other_files(log: list[Source], actuals: list[Source]) -> None:
    for source, other in product(log, actuals):
        if os.path.samefile(source.path, other.path):
            raise ValueError(
                f"{source.name} is both a log and --actuals, so its column would be scored "
                "against itself"
            )


def _log_batch(rows: Rows, options: Options) -> LogBatch:
    predictions = [rows.numbers[model] for model in options.predicted()]
    weight = rows.numbers[options.weight] if options.weight else None
    groups = [rows.keys[name] for name in options.by]
    y_true = rows.numbers[JOINED if JOINED in rows.numbers else options.true]
    return LogBatch(y_true, predictions, weight, groups, rows.seconds)


def with_progress(reader: Reader, cleanup: ExitStack) -> Iterator[tuple[Source, Rows]]:
    with cleanup.enter_context(Progress(reader.total)) as progress:
        for batch in cleanup.enter_context(closing(reader.batches())):
            progress.show(reader.done)
            yield batch
