"""Files, as the command line takes them."""

import os
import warnings
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from itertools import groupby
from operator import itemgetter
from typing import Any

from streamr2.evaluation.job import Job
from streamr2.evaluation.options import LogBatch, Options
from streamr2.evaluation.progress import Progress
from streamr2.evaluation.sample import Sample
from streamr2.evaluation.scorecard import Scorecard
from streamr2.files.file_reader import Rows
from streamr2.files.reader import Reader, gathered
from streamr2.files.request import Request
from streamr2.files.sources import Source, find_sources
from streamr2.kernel.limits import OVERFLOW

# Rows that are summed together. A batch pays for each of its cells, so more cells want more rows.
BATCH, PERIODS_BATCH, GROUPS_BATCH = 1 << 17, 1 << 19, 1 << 20


def score_table(paths: Any, job: Job) -> Scorecard:
    options = job.options
    files = list(map(os.fspath, paths if isinstance(paths, list | tuple) else [paths]))
    numbers = list(dict.fromkeys([options.true, *options.predicted()]))
    notes: list[str] = []
    request = Request(numbers, options.weight, options.time, tuple(options.by))
    ((_, card),) = score_files(files, job, request, notes, sample=job.new_sample())
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return card


def score_files(
    files: list[str],
    job: Job,
    request: Request,
    notes: list[str],
    actuals: tuple[str, str] | None = None,
    apart: bool = False,
    sample: Sample | None = None,
) -> Generator[tuple[str, Scorecard]]:
    """Each file's name and scorecard if they are wanted `apart`, or else one for them all."""
    options, request = job.options, request._replace(tz=job.options.tz)
    with ExitStack() as cleanup:
        sources = find_sources(files, cleanup, notes)
        numbers = {source.path: number * apart for number, source in enumerate(sources)}
        on = actuals[1:] if actuals else ()
        reader = Reader(sources, request._replace(keys=(*request.keys, *on)), notes)
        batches = ((numbers[source.path], rows) for source, rows in with_progress(reader, cleanup))
        if actuals:
            from streamr2.files.actuals import with_actuals

            wanted = request._replace(numbers=[options.true], weight=None, time=None, keys=on)
            truth = Reader(find_sources([actuals[0]], cleanup, notes), wanted, notes)
            known = (rows for _, rows in with_progress(truth, cleanup))
            joined = with_actuals(batches, known, actuals[1], options.true)
            batches = cleanup.enter_context(closing(joined))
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
            yield source.name, card


def _log_batch(rows: Rows, options: Options) -> LogBatch:
    predictions = [rows.numbers[model] for model in options.predicted()]
    weight = rows.numbers[options.weight] if options.weight else None
    groups = [rows.keys[name] for name in options.by]
    return LogBatch(rows.numbers[options.true], predictions, weight, groups, rows.seconds)


def with_progress(reader: Reader, cleanup: ExitStack) -> Iterator[tuple[Source, Rows]]:
    with cleanup.enter_context(Progress(reader.total)) as progress:
        for batch in cleanup.enter_context(closing(reader.batches())):
            progress.show(reader.done)
            yield batch
