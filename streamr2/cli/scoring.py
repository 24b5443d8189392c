"""Scores the files in order, with a progress bar on a terminal."""

import sys
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from itertools import groupby, pairwise
from operator import itemgetter

from streamr2.evaluation.files.file_reader import Rows
from streamr2.evaluation.files.reader import Reader, gathered
from streamr2.evaluation.files.request import Request
from streamr2.evaluation.files.sources import Source, find_sources
from streamr2.evaluation.sample import Sample
from streamr2.evaluation.scorecard import Columns, LogBatch, Scorecard

BATCH, GROUPED_BATCH = 1 << 17, 1 << 20


def score_files(
    files: list[str],
    columns: Columns,
    request: Request,
    actuals: tuple[str, str] | None,
    apart: bool,
    sample: Sample | None,
    notes: list[str],
) -> Generator[tuple[str, Scorecard]]:
    """Each file's name and scorecard if they are wanted `apart`, or else one for them all."""
    with ExitStack() as cleanup:
        sources = find_sources(files, cleanup, notes)
        numbers = {source.path: number * apart for number, source in enumerate(sources)}
        reader = Reader(
            sources,
            request._replace(numbers=columns.pred, keys=(*request.keys, actuals[1]))
            if actuals
            else request,
            notes,
        )
        batches = ((numbers[source.path], rows) for source, rows in with_progress(reader, cleanup))
        if actuals:
            from streamr2.evaluation.files.actuals import with_actuals

            wanted = request._replace(
                numbers=[columns.true], weight=None, time=None, keys=(actuals[1],)
            )
            truth = Reader(find_sources([actuals[0]], cleanup, notes), wanted, notes)
            known = gathered((rows for _, rows in with_progress(truth, cleanup)), BATCH)
            batches = cleanup.enter_context(
                closing(with_actuals(batches, known, actuals[1], columns.true))
            )
        by_file = groupby(batches, itemgetter(0))
        current = next(by_file, None)
        for number, source in enumerate(sources if apart else sources[:1]):
            card = Scorecard(columns)
            if current and current[0] == number:
                for rows in gathered(
                    map(itemgetter(1), current[1]), GROUPED_BATCH if columns.by else BATCH
                ):
                    batch = _log_batch(rows, columns)
                    try:
                        card.add(batch)
                    except ValueError as error:
                        raise ValueError(
                            f"{source.name if apart else ', '.join(files)}: {error}"
                        ) from None
                    if sample:
                        sample.add(batch)
                current = next(by_file, None)
            yield source.name, card


def _log_batch(rows: Rows, columns: Columns) -> LogBatch:
    predictions = [rows.numbers[model] for model in columns.pred]
    weight = rows.numbers[columns.weight] if columns.weight else None
    groups = rows.keys[columns.by] if columns.by else None
    return LogBatch(rows.numbers[columns.true], predictions, weight, groups, rows.seconds)


def with_progress(reader: Reader, cleanup: ExitStack) -> Iterator[tuple[Source, Rows]]:
    """The bar appears after a second, and leaves nothing behind."""
    appears, bar = time.monotonic() + 1, None
    with ExitStack() as shown:
        for batch in cleanup.enter_context(closing(reader.batches())):
            if bar is None and time.monotonic() > appears and sys.stderr.isatty():
                from rich.console import Console
                from rich.progress import Progress

                bar = shown.enter_context(Progress(console=Console(stderr=True), transient=True))
                task = bar.add_task("reading", total=reader.total)
            if bar:
                bar.update(task, completed=reader.done)
            yield batch


def twin_groups(card: Scorecard) -> list[str]:
    groups = {group for group, _ in next(iter(card.cells.values())) if group}
    if len({group.casefold() for group in groups}) == len(groups):
        return []
    ordered = sorted(groups, key=lambda group: (group.casefold(), group))
    first, second = next(
        pair for pair in pairwise(ordered) if pair[0].casefold() == pair[1].casefold()
    )
    return [f"the groups {first!r} and {second!r} differ only in letter case, and are scored apart"]
