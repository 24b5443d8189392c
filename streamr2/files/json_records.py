"""JSON Lines, and JSON arrays of objects. A nested value goes by its path, as in out.value."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa
from pyarrow import json as arrow_json

from streamr2.files.delimited import LONGEST_RECORD, Block, count_lines, whole_lines
from streamr2.files.request import Format, matches

START = re.compile(rb'(?:\xef\xbb\xbf)?((?:\s*(?:#|//).*\n)*)\s*(\[\s*(?:\{|\]|\Z)|\{\s*["}])')
BLOCK_RECORDS, RECORDS_PER_LOOK = 20_000, 100
Path = tuple[str, ...]
DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


class JSONRecords(Format):
    def __init__(
        self, open_chunks: Callable[[], Iterator[bytes]], start: re.Match[bytes], wanted: list[str]
    ) -> None:
        self._open_chunks, self._start = open_chunks, start
        first_line = start.string[start.start(2) :].partition(b"\n")[0].rstrip()
        self._by_line = first_line.startswith(b"{") and first_line.endswith(b"}")
        self._comments = {0: len(start[1].split(b"#")) + len(start[1].split(b"//")) - 2}
        paths: dict[Path, None] = {}
        records = chain.from_iterable(map(self._records, self.blocks([])))
        for number, record in enumerate(records):  # a key may first appear late
            paths |= dict.fromkeys(_paths(record))
            if number % RECORDS_PER_LOOK == 0 and all(
                matches(n, map(".".join, paths)) for n in wanted
            ):
                break
        self._paths, self.names = list(paths), list(map(".".join, paths))

    def _chunks(self) -> Iterator[bytes]:
        chunks = self._open_chunks()
        return chain([next(chunks)[self._start.start(2) :]], chunks)

    def blocks(self, places: list[int]) -> Iterator[Block | list[Any]]:
        if not self._by_line:
            records = _decoded(codecs.iterdecode(self._chunks(), "utf-8"))
            yield from iter(lambda: list(islice(records, BLOCK_RECORDS)), [])
            return
        line = 1 + count_lines(self._start.string[: self._start.start(2)])
        for data, _ in whole_lines(self._chunks()):
            yield Block(data, line, lines := count_lines(data))
            line += lines

    def _records(self, block: Block | list[Any]) -> Iterator[Any]:
        if not isinstance(block, Block):
            yield from block
            return
        comments = 0
        for number, line in enumerate(block.data.decode().split("\n"), block.line):
            if line.lstrip().startswith(("#", "//")):
                self._comments[block.line] = comments = comments + 1
            elif line.strip():
                try:
                    yield _object(DECODER.decode(line))
                except ValueError as error:
                    raise ValueError(
                        f"line {number} is not a whole JSON object ({getattr(error, 'msg', error)})"
                    ) from None

    def parse(
        self, block: Block | list[Any], places: list[int], marks: dict[int, str]
    ) -> list[Any]:
        paths = [self._paths[place] for place in places]
        if marks and isinstance(block, Block) and all(len(path) == 1 for path in paths):
            schema = pa.schema(
                {self.names[p]: pa.float64() if p in marks else pa.string() for p in places}
            )
            table = arrow_json.read_json(
                pa.py_buffer(block.data),
                arrow_json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
                arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
            )
            return table.columns  # type: ignore[no-any-return]
        records = list(self._records(block))
        return [
            pa.array([_text(record, path) for record in records], pa.string()) for path in paths
        ]

    def note(self) -> str:
        count = sum(self._comments.values())
        return f"passed over {count:,} line{'s' * (count > 1)} of comment" if count else ""


def _object(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"it holds {value!r:.40} in place of one")
    return value


def _paths(record: dict[str, Any]) -> Iterator[Path]:
    for key, value in record.items():
        yield from ((key, *path) for path in _paths(value)) if isinstance(value, dict) else [(key,)]


def _text(value: Any, path: Path) -> str | None:
    for key in path:
        if not isinstance(value, dict):
            break
        value = value.get(key)
    while type(value) is list and len(value) == 1:
        value = value[0]
    return value if value is None or type(value) is str else json.dumps(value)


def _decoded(texts: Iterator[str]) -> Iterator[dict[str, Any]]:
    """The objects of one array, or objects that follow one another over several lines."""
    text = next(texts)
    in_array, ended = text.startswith("["), False
    gap = re.compile(r"\s*(,\s*|\]\s*\Z)" if in_array else r"\s*")
    place = re.compile(r"\[?\s*").match(text).end()  # type: ignore[union-attr]
    for more in chain(texts, [None]):
        text, place = text[place:].lstrip() + (more or ""), 0
        while place < len(text):
            try:
                record, end = DECODER.raw_decode(text, place)
            except ValueError:
                break
            after = gap.match(text, end)
            if not after or (more and after.end() == len(text)):
                break
            yield _object(record)
            place, ended = after.end(), "]" in after[0]
        if len(text) - place > LONGEST_RECORD:
            break
    if text[place:].strip() or (in_array and not ended):
        raise ValueError(
            f"its JSON is cut off or malformed, near {text[place : place + 60] or text[-60:]!r}"
        )
