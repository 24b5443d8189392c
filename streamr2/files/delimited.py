"""Delimited text. Arrow parses it, in blocks that are cut between whole records.

Below the header, a line that has the header's number of fields is a row, whatever it says. Any
other line stops the run, unless it is blank, starts with # or is left out by an option.
"""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from streamr2.files.header import find_header, is_row, split
from streamr2.files.numbers import MISSING_AS_WRITTEN, is_number
from streamr2.files.request import NOT_A_ROW, Format, Request, places_of
from streamr2.inputs.columns import Mask

LONGEST_RECORD = 64 << 20
QUOTED = rb'"[^"]*(?:""[^"]*)*"'
SAY_HOW_TO_QUOTE = "pass --quote none if quotes are only text, or else double or backslash"
EDGE_BYTES = 1000
SPACE, NEWLINE = b" \n"


class Block(NamedTuple):
    data: bytes
    first_line: int
    lines: int


def whole_lines(chunks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Cut the chunks at line ends, and say which is the last. That one is never short."""
    held: list[bytes] = []
    chunk, following = next(chunks, b""), next(chunks, b"")
    for later in chunks:
        if end := chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1:
            yield b"".join([*held, memoryview(chunk)[:end]]), False
            held.clear()
        held.append(chunk[end:])
        if sum(map(len, held)) > LONGEST_RECORD:
            raise ValueError(f"it has a line of over {LONGEST_RECORD >> 20} MB, which is the limit")
        chunk, following = following, later
    yield b"".join([*held, chunk, following]), True


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == NEWLINE)) or data.count(b"\r")


class Delimited(Format):
    has_lines = True

    def __init__(self, chunks: Iterator[bytes], request: Request, wanted: list[str]) -> None:
        self._request = request
        # The lines are kept by where they were found, since a block may be parsed twice.
        self._passed_over: dict[object, tuple[int, str]] = {}
        self._pieces = map(self._without_comments, enumerate(whole_lines(chunks)))
        head, is_last = next(self._pieces)
        text = head.decode()
        header = find_header(text, request, wanted)
        self.names, self._separator = header.names, header.separator
        self.point_is_decimal = header.separator == ","
        if len(self.names) == 1:
            self.advice = "; if that is several, pass --sep"
        elif request.has_header and any(map(is_number, [*self.names, *wanted])):
            self.advice = "; to give the columns by number, from 1, pass --no-header"
        self._scored = [place for name in request.numbers for place in places_of(name, self.names)]
        self._pass_over("titles", [title for title in header.titles if not self._is_blank(title)])
        self._first_line = 1 + count_lines(text[: header.end].encode())
        self._head = text[header.end :].encode(), is_last

        gap = re.escape(header.separator.encode())
        field = rb'(?:%s *|[^"\r\n%s][^\r\n%s]*|)' % (QUOTED, gap, gap)
        self._whole_records = rb"\A(?:(?:%s%s)*%s[\r\n])*" % (field, gap, field)
        self._open_record = re.compile(rb'(?:%s%s)*"[^"]*(?:""[^"]*)*\Z' % (field, gap))
        self._quoted_field = re.compile(rb"(?<![^%s\r\n])%s" % (gap, QUOTED))
        self._quote: str = request.quote or self._find_quoting()

    def _is_blank(self, line: str) -> bool:
        return not line.replace(self._separator, "").replace('""', "").strip()

    def _pass_over(self, where: object, lines: list[str]) -> None:
        if lines:
            self._passed_over[where] = len(lines), lines[0].strip()

    def _without_comments(self, piece: tuple[int, tuple[bytes, bool]]) -> tuple[bytes, bool]:
        """Empty the lines that --comment names, so that the others keep their numbers."""
        number, (data, is_last) = piece
        data = data if number else data.removeprefix("\ufeff".encode())
        if starts := b"|".join(re.escape(text.encode()) for text in self._request.comments):
            comment = re.compile(rb'(?<![^\r\n])"?(?:%s)[^\r\n]*' % starts)
            found = [line.decode(errors="replace") for line in comment.findall(data)]
            self._pass_over(("comments", number), found)
            data = comment.sub(b"", data)
        return data, is_last

    def _without_footer(self, data: bytes) -> bytes:
        lines, footer = data.splitlines(keepends=True), list[str]()
        while len(footer) < self._request.skip_footer:
            if not lines:
                raise ValueError("--skip-footer reaches past the header or the last megabyte")
            if not self._is_blank(line := lines.pop().decode(errors="replace")):
                footer.append(line)
        self._pass_over("footer", footer[::-1])
        return b"".join(lines)

    def _find_quoting(self) -> str:
        """Choose the first way of quoting under which the first block is well formed."""
        # Writers of tabs and bars often do not quote at all.
        for quote in ("double", "backslash", *["none"] * (self._separator in "\t|")):
            self._quote = quote
            rest = self._unfinished(self._tidied(*self._head))
            if not rest or (self._open_record.match(rest) and not self._head[1]):
                return quote
        return "double"

    def _tidied(self, data: bytes, is_last: bool) -> bytes:
        """Bring the text into the one dialect that Arrow is asked to parse."""
        if is_last:
            data = (self._without_footer(data) if self._request.skip_footer else data) + b"\n"
        if self._quote == "backslash":  # \xff is no part of any UTF-8, so it can stand in
            data = data.replace(b"\\\\", b"\xff").replace(b'\\"', b'""').replace(b"\xff", b"\\")
        if self._separator == " ":  # aligned columns: keep one space between each two fields
            values = np.frombuffer(b"\n" + data.replace(b"\t", b" "), np.uint8)
            values = values[1:][(values[1:] != SPACE) | (values[:-1] > SPACE)]
            data = values[
                (values != SPACE) | (np.append(values[1:], np.uint8(0)) > SPACE)
            ].tobytes()
        return data

    def _unfinished(self, data: bytes) -> bytes:
        """Give what follows the well-quoted records at the start."""
        if self._quote == "none" or b'"' not in data:
            return b""
        return pc.replace_substring_regex(pa.scalar(data), self._whole_records, b"").as_py()  # type: ignore[no-any-return]

    def blocks(self, places: list[int]) -> Iterator[Block]:
        line, rest = self._first_line, b""
        for data, is_last in chain([self._head], self._pieces):
            data = rest + self._tidied(data, is_last)
            self._tail = data[-EDGE_BYTES:]
            rest = self._unfinished(data)
            whole = data[: len(data) - len(rest)]
            yield Block(whole, line, lines := count_lines(whole))
            line += lines
            if rest and (
                is_last or len(rest) > LONGEST_RECORD or not self._open_record.match(rest)
            ):
                raise ValueError(f"line {line} has a stray or unclosed quote; {SAY_HOW_TO_QUOTE}")

    def parse(self, block: Block, places: list[int], marks: dict[int, str]) -> list[Any]:
        misfits: list[Any] = []
        labels = [str(place) for place in range(len(self.names))]
        mark = next(iter(marks.values()), ".")
        table = csv.read_csv(
            pa.py_buffer(block.data or b"\n"),
            csv.ReadOptions(use_threads=False, block_size=len(block.data) + 2, column_names=labels),
            csv.ParseOptions(
                delimiter=self._separator,
                quote_char=self._quote != "none" and '"',
                invalid_row_handler=lambda row: misfits.append(row) or "skip",  # type: ignore[func-returns-value]
            ),
            csv.ConvertOptions(
                column_types={
                    labels[p]: pa.float64() if marks.get(p) == mark else pa.string() for p in places
                },
                include_columns=[labels[place] for place in places],
                null_values=MISSING_AS_WRITTEN,
                decimal_point=mark,
            ),
        )
        may_span_lines = len(table) + len(misfits) < block.lines and self._quote != "none"
        if may_span_lines and not self._request.quote and b'"' in block.data:
            self._check_quotes_hide_no_rows(block, len(table))
        misfits = [row for row in misfits if not self._is_blank(row.text)]
        for row in misfits:
            self._check_is_comment(block, row)
        self._pass_over(block.first_line, [row.text for row in misfits])
        return table.columns  # type: ignore[no-any-return]

    def _check_quotes_hide_no_rows(self, block: Block, rows: int) -> None:
        """A record with several lines that are rows by themselves may lie between stray quotes."""
        data, width, gap = block.data, len(self.names), self._separator.encode()
        if data.count(gap) < (rows + 1) * (width - 1):
            return  # the rows that were read account for its separators
        for field in self._quoted_field.finditer(data):
            if b"\n" not in field[0] or field[0].count(gap) < width - 1:
                continue  # it has too few separators to make a second row
            start, end = data.rfind(b"\n", 0, field.start()) + 1, data.find(b"\n", field.end())
            without_quotes = data[start : field.start()] + field[0][1:-1] + data[field.end() : end]
            lines = without_quotes.decode(errors="replace").splitlines()
            fields = (split(line, self._separator) for line in lines if not line.count('"') % 2)
            hidden = (row for row in fields if is_row(row, width, self._scored, self._request))
            if len(list(islice(hidden, 2))) == 2:
                first = block.first_line + count_lines(data[:start])
                raise ValueError(
                    f"lines {first} to {first + len(lines) - 1} could be rows, but lie between "
                    f"two quotes; {SAY_HOW_TO_QUOTE}"
                )

    def _check_is_comment(self, block: Block, row: Any) -> None:
        """`#7,1` is no comment, since it may be a damaged row whose first field is an id."""
        text = row.text.strip()
        has_fields = self._separator in text.replace(" ", "")
        if text.startswith("# ") or (text.startswith("#") and not has_fields):
            return
        found = re.search(rb"(?<![^\r\n])%s[\r\n]" % re.escape(row.text.encode()), block.data)
        line = block.first_line + count_lines(block.data[: found.start() if found else 0])
        how = "fewer" if row.actual_columns < row.expected_columns else "more"
        raise ValueError(
            f"line {line} has {how} than the header's {len(self.names)} fields: "
            f"{row.text[:80]!r}; if it is not a row, {NOT_A_ROW}"
        )

    def blank_rows(self, block: Block) -> Mask:
        columns = self.parse(block, list(range(len(self.names))), {})
        blanks = [pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy() for column in columns]
        return np.all(blanks, axis=0)  # type: ignore[no-any-return]

    def edge_text(self, at_top: bool) -> str:
        return (self._head[0][:EDGE_BYTES] if at_top else self._tail).decode(errors="replace")

    def note(self) -> str:
        if not self._passed_over:
            return ""
        counts, examples = zip(*self._passed_over.values(), strict=True)
        lines = f"{sum(counts):,} line{'s' * (sum(counts) > 1)}"
        return f"passed over {lines} of title, comment or footer, such as {examples[0][:60]!r}"
