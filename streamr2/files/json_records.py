"""JSON: records by the line or in an array, or one object that holds a whole table.

A nested value goes by its path, as in out.value.
"""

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

START = re.compile(
    rb'(?:\xef\xbb\xbf)?(?P<comments>(?:\s*+(?:#|//).*\n)*+)\s*(?P<value>\[\s*(?:\{|\]|\Z)|\{\s*["}])'
)
BLOCK_RECORDS, RECORDS_PER_LOOK = 20_000, 100
LARGEST_TABLE = 512 << 20  # bytes in one object, which has to be decoded whole
LONGEST_TOKEN = 20  # characters, such as -Infinity; a fault nearer to the text's end may be a cut
NOT_SPACE = re.compile(r"\S")
Path = tuple[str, ...]
Record = dict[str, Any]
# Numbers stay text, so that they are read by the same rules as in any other file.
DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def open_json(
    read: Callable[[], Iterator[bytes]], start: re.Match[bytes], wanted: list[str]
) -> Format:
    """`read` gives the file's bytes from the beginning, each time that it is called."""
    offset = start.start("value")

    def chunks() -> Iterator[bytes]:
        whole = read()
        return chain([next(whole)[offset:]], whole)

    form = JSONRecords(comments=len(re.findall(rb"(?:#|//).*", start["comments"])))
    first_line = start.string[offset:].partition(b"\n")[0].partition(b"\r")[0].rstrip()
    is_object = first_line.startswith(b"{")
    if is_object and (only := Values(chunks()).only_object()) is not None:
        form.look_through(lambda: _in_blocks(_records_of_object(only, wanted)), wanted)
    elif is_object and first_line.endswith(b"}"):
        line = 1 + count_lines(start.string[:offset])
        form.look_through(lambda: _line_blocks(chunks(), line), wanted)
    else:
        form.look_through(lambda: _in_blocks(Values(chunks()).records()), wanted)
    return form


class JSONRecords(Format):
    """A block is either whole lines of JSON Lines, or a list of decoded records."""

    def __init__(self, comments: int) -> None:
        self._comments = {0: comments}  # by block, since a block may be parsed twice

    def look_through(self, blocks: Callable[[], Iterator[Any]], wanted: list[str]) -> None:
        """Learn the columns. A key may first appear late, so read on until all wanted are seen."""
        paths: dict[Path, None] = {}
        for number, record in enumerate(chain.from_iterable(map(self._records, blocks()))):
            paths |= dict.fromkeys(_paths(record))
            names = map(".".join, paths)
            if number % RECORDS_PER_LOOK == 0 and _has_all(list(names), wanted):
                break
        self._blocks, self._paths, self.names = blocks, list(paths), list(map(".".join, paths))

    def blocks(self, places: list[int]) -> Iterator[Block | list[Record]]:
        return self._blocks()

    def _records(self, block: Block | list[Record]) -> Iterator[Record]:
        if not isinstance(block, Block):
            yield from block
            return
        comments = 0
        for number, line in enumerate(map(bytes.decode, block.data.splitlines()), block.first_line):
            if line.lstrip().startswith(("#", "//")):
                self._comments[block.first_line] = comments = comments + 1
            elif line.strip():
                try:
                    yield _object(DECODER.decode(line))
                except ValueError as error:
                    raise ValueError(
                        f"line {number} is not a whole JSON object ({getattr(error, 'msg', error)})"
                    ) from None

    def parse(
        self, block: Block | list[Record], places: list[int], marks: dict[int, str]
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


class Values:
    """Decodes the values of a JSON text one after another, holding no more of it than it must."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._texts = codecs.iterdecode(chunks, "utf-8")
        self._text, self._place = "", 0

    def only_object(self) -> Record | None:
        """Give the first value, if nothing follows it."""
        decoder = json.JSONDecoder(
            parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_without_repeats
        )
        value = self._value(decoder, LARGEST_TABLE)
        return None if self._next_character() else value

    def records(self) -> Iterator[Record]:
        """Give the objects of one array, or else objects that follow one another."""
        in_array = self._skip("[")
        gap = re.compile(r"\s*,\s*(?=\{)" if in_array else r"\s*(?=\{)")
        has_more = self._next_character() not in ("", "]")
        while has_more:
            yield _object(self._value(DECODER, LONGEST_RECORD))
            if found := gap.match(self._text, self._place):  # as it is, except at a chunk's end
                self._place = found.end()
            else:
                has_more = (not in_array or self._skip(",")) and bool(self._next_character())
        if (in_array and not self._skip("]")) or self._next_character():
            raise self._malformed(self._place)

    def _read_more(self) -> bool:
        """Double the text that is held, so that a long value is not decoded anew for each chunk."""
        pieces = [self._text[self._place :]]
        for text in self._texts:
            pieces.append(text)
            if sum(map(len, pieces)) >= 2 * len(pieces[0]):
                break
        if len(pieces) > 1:
            self._text, self._place = "".join(pieces), 0
        return len(pieces) > 1

    def _next_character(self) -> str:
        while not (found := NOT_SPACE.search(self._text, self._place)):
            self._place = len(self._text)
            if not self._read_more():
                return ""
        self._place = found.start()
        return found[0]

    def _skip(self, character: str) -> bool:
        is_next = self._next_character() == character
        self._place += is_next
        return is_next

    def _value(self, decoder: json.JSONDecoder, limit: int) -> Any:
        while True:
            try:
                value, end = decoder.raw_decode(self._text, self._place)
            except json.JSONDecodeError as error:
                value, end = error, len(self._text)
            if end - self._place > limit:
                raise ValueError(
                    f"it has a JSON object of over {limit >> 20} MB, which is the limit; save "
                    "the table as JSON Lines of smaller records"
                )
            if not isinstance(value, json.JSONDecodeError):
                self._place = end
                return value
            may_go_on = end - value.pos < LONGEST_TOKEN or value.msg.startswith("Unterminated")
            if not (may_go_on and self._read_more()):
                raise self._malformed(value.pos)

    def _malformed(self, place: int) -> ValueError:
        near = self._text[max(0, place - 30) : place + 30]
        return ValueError(f"its JSON is cut off or malformed, near {near!r}")


def _records_of_object(table: Record, wanted: list[str]) -> Iterator[Record]:
    """One object holds columns, or records by id, or is one record. Ids form the unnamed column."""
    named = [name for name in wanted if name]
    chosen = {name: table[name] for name in table if any(matches(n, [name]) for n in named)}
    columns = [value for value in chosen.values() if isinstance(value, dict | list)]
    if columns and _has_all(list(chosen), named):
        if len(set(map(type, columns))) > 1:
            raise ValueError("some of its columns are JSON lists, and some are objects")
        if len({len(column) for column in columns if type(column) is list}) > 1:
            raise ValueError("its columns are JSON lists of unequal lengths")
        constants = {name: v for name, v in chosen.items() if not isinstance(v, dict | list)}
        cells = {
            name: dict(enumerate(column)) if isinstance(column, list) else column
            for name, column in chosen.items()
            if name not in constants
        }
        for label in dict.fromkeys(chain(*cells.values())):
            yield {"": label} | constants | {n: column.get(label) for n, column in cells.items()}
    elif _has_all(list(map(".".join, _paths(table))), named):
        yield table
    elif not columns and set(map(type, table.values())) == {dict}:
        yield from ({"": label} | record for label, record in table.items())
    else:
        yield dict.fromkeys(table)  # so that the error lists its columns


def _has_all(names: list[str], wanted: list[str]) -> bool:
    return all(matches(name, names) for name in wanted)


def _in_blocks(records: Iterator[Record]) -> Iterator[list[Record]]:
    return iter(lambda: list(islice(records, BLOCK_RECORDS)), [])


def _line_blocks(chunks: Iterator[bytes], line: int) -> Iterator[Block]:
    for data, _ in whole_lines(chunks):
        yield Block(data, line, lines := count_lines(data))
        line += lines


def _without_repeats(pairs: list[tuple[str, Any]]) -> Record:
    """`json` would keep only the last of two rows that have the same id."""
    record = dict(pairs)
    for key, value in pairs if len(record) < len(pairs) else ():
        if record[key] is not value:
            raise ValueError(f"a JSON object has the key {key!r:.60} more than once")
    return record


def _object(value: Any) -> Record:
    if not isinstance(value, dict):
        raise ValueError(f"it holds {value!r:.40} in place of a record")
    return value


def _paths(record: Record) -> Iterator[Path]:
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
