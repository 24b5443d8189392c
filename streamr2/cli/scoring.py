"""Scores the files one after another, with a progress bar on a terminal."""

import sys
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack

from streamr2.evaluation.files.reader import Reader, blamed_on
from streamr2.evaluation.files.sources import Source, find_sources, gzip_verified
from streamr2.evaluation.files.spelling import Again, Hints
from streamr2.evaluation.sample import Sample
from streamr2.evaluation.scorecard import Columns, Scorecard


def score_files(
    files: list[str], columns: Columns, hints: Hints, sample: Sample | None
) -> Generator[tuple[str, Scorecard]]:
    """Each file's name and scorecard, in order of name."""
    with ExitStack() as cleanup:
        sources = find_sources(files, cleanup)
        reader = Reader(sources, columns, hints, cleanup)
        sizes = [source.path.stat().st_size for source in sources]
        show_progress, done = progress_bar(sum(sizes), cleanup), 0

        def score(source: Source, size: int) -> Scorecard | None:
            """None if the file has to be read again."""
            card, before = Scorecard(columns), sample and (sample.rows, sample.seen)
            try:
                # Engines write empty files for partitions without rows.
                for batch in reader.batches(source) if size or not any(sizes) else ():
                    card.add(batch)
                    if sample:
                        sample.add(batch)
                    show_progress(done + size * reader.progress())
            except Again:
                if sample and before:
                    sample.rows, sample.seen = before
                return None
            return card

        for source, size in zip(sources, sizes, strict=True):
            with blamed_on(source), gzip_verified(source):
                while (card := score(source, size)) is None:
                    pass
            yield source.name, card
            done += size


def progress_bar(total: int, cleanup: ExitStack) -> Callable[[float], None]:
    """The bar appears after a second, and leaves nothing behind."""
    if not sys.stderr.isatty():
        return lambda done: None
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True)
    task, appears = bar.add_task("scoring", total=total), time.monotonic() + 1

    def show(done: float) -> None:
        if not bar.live.is_started and time.monotonic() > appears:
            cleanup.enter_context(bar)
        bar.update(task, completed=done)

    return show
