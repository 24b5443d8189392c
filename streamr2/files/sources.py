"""From the paths that a user typed to the files that they mean, and to their bytes."""

import glob
import io
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from streamr2.inputs.extras import require
from streamr2.inputs.keys import natural

BLOCK_BYTES = 1 << 20
SMALL_FILE = 4 << 20
DATA_FILE = re.compile(
    r"\.(csv|tsv|parquet|pq|jsonl|ndjson|json|feather|arrow|xlsx)(\.gz|\.zst)?$", re.I
)
GZIP = b"\x1f\x8b"
ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # a frame, or a skippable frame
URL = re.compile(r"[a-z][a-z0-9+]+://", re.I)
# The folder that marks each, and what that must hold.
TABLE_FORMATS = {
    "a Delta": ("_delta_log", ""),
    "a Hudi": (".hoodie", ""),
    "an Iceberg": ("metadata", "*.metadata.json*"),
}


@dataclass
class Source:
    name: str  # as the user knows it
    path: str
    size: int
    partitions: dict[str, str | None]  # the columns that folders such as city=Paris stand for
    position: int = 0  # how far `chunks` has read, for the progress bar

    @property
    def is_small(self) -> bool:
        return self.size < SMALL_FILE

    def chunks(self, encoding: str | None) -> Iterator[bytes]:
        """Read the bytes, unpacked, and converted to UTF-8 if there is an `encoding`."""
        with open(self.path, "rb") as file, ExitStack() as cleanup:
            stream: Any = file
            if file.peek(4).startswith(GZIP):
                require("cli", "isal")
                from isal import igzip

                stream = cleanup.enter_context(igzip.open(file))  # type: ignore[no-untyped-call]
            elif ZSTD.match(file.peek(4)):
                from pyarrow import CompressedInputStream

                stream = cleanup.enter_context(CompressedInputStream(file, "zstd"))
            if encoding:
                stream = cleanup.enter_context(io.TextIOWrapper(stream, encoding, newline=""))
            while chunk := stream.read(BLOCK_BYTES):
                self.position = file.tell()
                yield chunk.encode() if encoding else chunk


def find_sources(arguments: list[str], cleanup: ExitStack, notes: list[str]) -> list[Source]:
    """Each file once, in order of name. Streams go to temporary files that `cleanup` removes."""
    names = {_identity(name): name for text in arguments for name in expand(text, notes)}
    return [_source(name, cleanup) for name in sorted(names.values(), key=natural)]


def _identity(name: str) -> object:
    return name if name == "-" else ((status := os.stat(name)).st_dev, status.st_ino or name)


def expand(text: str, notes: list[str]) -> list[str]:
    paths = [text]
    if text != "-" and not os.path.exists(text):
        typed, found = Path(text).parts, glob.glob(text, recursive=True)
        paths = [
            p for p in found if not any(_is_aside(n) and n not in typed for n in Path(p).parts)
        ]
    if not paths and (url := URL.match(text)):
        raise ValueError(  # the rest of the URL may hold a secret
            f"{url[0]}... is a URL, but only local files are read; download it, pipe it to the "
            "file name -, or in Python pass a table, such as a pyarrow.dataset.dataset of the URL"
        )
    if not paths:
        raise ValueError(f"{text}: no such file")
    names = []
    for path in paths:
        inside = _walk(path) if os.path.isdir(path) else []
        names += [n for n in inside if DATA_FILE.search(n)] if os.path.isdir(path) else [path]
        if others := [name for name in inside if not DATA_FILE.search(name)]:
            more = f" and {len(others) - 1:,} more" if len(others) > 1 else ""
            notes.append(f"passed over {min(others)!r}{more} (not named as data)")
    if not names:
        raise ValueError(f"{text}: no CSV, TSV, Parquet or JSON Lines file in this folder")
    return [os.path.normpath(name) for name in names]


def _is_aside(name: str) -> bool:
    """Hidden entries and those that engines leave, such as _temporary, are not data."""
    return name.startswith((".", "_")) and "=" not in name


def _walk(folder: str) -> list[str]:
    entries = (entry for entry in os.scandir(folder) if not _is_aside(entry.name))
    return [name for e in entries for name in (_walk(e.path) if e.is_dir() else [e.path])]


def _source(name: str, cleanup: ExitStack) -> Source:
    if name != "-" and os.path.isfile(name):
        folder = os.path.dirname(os.path.abspath(name))
        return Source(name, name, os.path.getsize(name), _partitions(folder))
    if name == "-" and sys.stdin is None:
        raise ValueError("standard input is closed")
    from tempfile import TemporaryDirectory

    # A pipe can be read only once, and settling a form may take a look ahead.
    path = os.path.join(cleanup.enter_context(TemporaryDirectory(prefix="streamr2-")), "copy")
    with (
        nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as stream,
        open(path, "wb") as copy,
    ):
        shutil.copyfileobj(stream, copy)
    return Source("standard input" if name == "-" else name, path, os.path.getsize(path), {})


def _partitions(folder: str) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in folder.split(os.sep) if "=" in part)
    return {
        unquote(n): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for n, value in pairs
    }


def check_no_table_format(folder: str, checked: set[str]) -> None:
    """Such a table lists its live files in a log, and keeps deleted rows in the others."""
    while folder not in checked:
        checked.add(folder)
        for kind, (marker, pattern) in TABLE_FORMATS.items():
            place = os.path.join(folder, marker)
            if os.path.isdir(place) and (not pattern or glob.glob(pattern, root_dir=place)):
                raise ValueError(
                    f"it lies in {kind} table, {folder}, which keeps deleted rows in its files; "
                    "export it"
                )
        folder = os.path.dirname(folder)
