"""From the paths that a user typed to the files that they mean."""

import glob
import gzip
import io
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple, TextIO
from urllib.parse import unquote

from streamr2.inputs.keys import natural

DATA_FILE = re.compile(r"\.(csv|tsv|parquet|pq|jsonl|ndjson|json)(\.gz)?$", re.IGNORECASE)


class Source(NamedTuple):
    name: str  # as the user knows it
    path: Path
    partitions: dict[str, str | None]  # the columns that folders such as city=Paris stand for

    def magic(self, length: int = 4) -> bytes:
        with self.path.open("rb") as file:
            return file.read(length)

    def is_gzip(self) -> bool:
        return self.magic().startswith(b"\x1f\x8b")

    def text(self) -> TextIO:
        return (gzip.open if self.is_gzip() else open)(self.path, "rt", encoding="utf-8-sig")


def _partitions(path: Path) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in path.parent.parts if "=" in folder)
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in pairs
    }


def find_sources(arguments: list[str], cleanup: ExitStack) -> list[Source]:
    """Each file once, in order of name. Streams go to temporary files that `cleanup` removes."""
    names = {os.path.realpath(name): name for text in arguments for name in expand(text)}
    return [_source(name, cleanup) for name in sorted(names.values(), key=natural)]


def expand(text: str) -> list[str]:
    paths = [text]
    if text != "-" and not os.path.exists(text):
        typed = Path(text).parts
        found = glob.glob(text, recursive=True)
        paths = [
            p for p in found if not any(_is_aside(n) and n not in typed for n in Path(p).parts)
        ]
    if not paths:
        raise ValueError(f"{text}: no such file")
    names = []
    for path in paths:
        inside = _walk(path) if os.path.isdir(path) else []
        names += [n for n in inside if DATA_FILE.search(n)] if os.path.isdir(path) else [path]
        _note("not named as data", [name for name in inside if not DATA_FILE.search(name)])
    if not names:
        raise ValueError(f"{text}: no CSV, TSV, Parquet or JSON Lines file in this folder")
    return [os.path.normpath(name) for name in names]


def _is_aside(name: str) -> bool:
    """Hidden entries and those that engines leave, such as _temporary, are not data."""
    return name.startswith((".", "_")) and "=" not in name


def _walk(folder: str) -> list[str]:
    names = []
    for entry in os.scandir(folder):
        if entry.name == "_delta_log":
            raise ValueError(f"{folder}: a Delta table keeps deleted rows in its files; export it")
        if not _is_aside(entry.name):
            names += _walk(entry.path) if entry.is_dir() else [entry.path]
    return names


def _note(reason: str, names: list[str]) -> None:
    if names:
        more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        print(f"streamr2: note: passed over {min(names)!r}{more} ({reason})", file=sys.stderr)


def _source(name: str, cleanup: ExitStack) -> Source:
    if name != "-" and os.path.isfile(name):
        return Source(name, Path(name).absolute(), _partitions(Path(name).absolute()))
    # The header is read before the rows, and a pipe can be read only once.
    if name == "-" and sys.stdin is None:
        raise ValueError("standard input is closed")
    source = Source("standard input" if name == "-" else name, Path(), {})
    with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as stream:
        return _copied(source, stream, cleanup)


@contextmanager
def gzip_verified(source: Source) -> Iterator[None]:
    """DuckDB ignores gzip's checksum, so a thread tests it while the rows are read."""
    if not source.is_gzip():
        yield
        return
    from concurrent.futures import ThreadPoolExecutor  # here, as --help loads this module too

    # Closing the file first stops the thread if the reading has failed.
    with ThreadPoolExecutor(1) as pool, gzip.open(source.path) as file:
        whole = pool.submit(lambda: all(iter(lambda: file.read(1 << 20), b"")))
        yield
        whole.result()


def tidied(source: Source, title_lines: int, cleanup: ExitStack) -> Source:
    """A copy with one kind of line end, and without its title."""
    with source.text() as text:
        for _ in range(title_lines):
            text.readline()
        return _copied(source, text, cleanup)


def _copied(source: Source, stream: IO[Any], cleanup: ExitStack) -> Source:
    copy = Path(cleanup.enter_context(TemporaryDirectory(prefix="streamr2-")), "copy")
    is_text = isinstance(stream, io.TextIOBase)
    with copy.open("w", encoding="utf-8") if is_text else copy.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return source._replace(path=copy)
