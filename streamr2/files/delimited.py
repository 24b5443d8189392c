"""Delimited text. Arrow parses it, in blocks that are cut between whole, well-quoted records."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from streamr2.files.header import NUMBER, fields_at, find_header, holds_numbers
from streamr2.files.numbers import MISSING_AS_WRITTEN
from streamr2.files.request import Format, Request, matches
from streamr2.inputs.columns import Mask

LONGEST_RECORD = 64 << 20
QUOTED = rb'"[^"]*(?:""[^"]*)*"'
# A quoted field of so many lines that each look like a row is more likely two stray quotes.
# Tab-separated files seldom quote at all. Where one record in ten has such a field, it is meant.
STRAY_LINES, STRAY_LINES_IN_TABS, USUAL_SHARE = 5, 2, 0.1
FEWEST_MEANT, SAMPLE_BYTES = 3, 1 << 16
MOST_CLOSING_LINES = 10
SPACE, NEWLINE = b" \n"


class Block(NamedTuple):
    data: bytes
    line: int  # the number of its first
    lines: int


def whole_lines(chunks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """The chunks cut at line ends, and whether each is the last. That one is never short."""
    held: list[bytes] = []
    chunk, following = next(chunks, b""), next(chunks, b"")
    for later in chunks:
        if end := chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1:
            yield b"".join([*held, memoryview(chunk)[:end]]), False
            held.clear()
        held.append(chunk[end:])
        if sum(map(len, held)) > LONGEST_RECORD:
            raise ValueError(f"it has a line of over {LONGEST_RECORD >> 20} MB")
        chunk, following = following, later
    yield b"".join([*held, chunk, following]), True


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == NEWLINE)) or data.count(b"\r")


class Delimited(Format):
    def __init__(self, chunks: Iterator[bytes], request: Request, wanted: list[str]) -> None:
        self._lines = whole_lines(chunks)
        head, is_all = next(self._lines)
        text = head.decode("utf-8-sig")
        header = find_header(text, request, wanted)
        self.names, self._separator = header.names, header.separator
        self.point_is_decimal = header.separator == ","
        if len(self.names) == 1:
            self.advice = "; if that is several, pass --sep"
        elif any(map(NUMBER.fullmatch, self.names)) and request.has_header:
            self.advice = "; if it has no header, pass --no-header and number the columns from 1"
        self._numeric = [place for name in request.numbers for place in matches(name, self.names)]
        # How many lines, and one of them; by block and kind, since a block may be parsed twice.
        self._passed_over: dict[object, tuple[int, str]] = {}
        self._pass_over("titles", header.titles)
        self._first_line = 1 + count_lines(text[: header.end].encode())
        self._head = text[header.end :].encode(), is_all
        first_row = fields_at(text, header.end, header.separator)[0]
        self._starts_with_number = 0 in self._numeric or any(holds_numbers(first_row, [0]))

        gap = re.escape(header.separator.encode())
        field = rb'(?:%s *|[^"\r\n%s][^\r\n%s]*|)' % (QUOTED, gap, gap)
        self._records = rb"\A(?:(?:%s%s)*%s[\r\n])*" % (field, gap, field)
        self._open_record = re.compile(rb'(?:%s%s)*"[^"]*(?:""[^"]*)*\Z' % (field, gap))
        self._multiline = re.compile(rb"(?<![^%s\n])%s" % (gap, QUOTED))
        self._quote: str = request.quote or self._find_quoting()
        sample = self._tidied(*self._head)[:SAMPLE_BYTES]
        usual = max(FEWEST_MEANT, USUAL_SHARE * count_lines(sample) / STRAY_LINES)
        strays = len(list(self._rows_in_quotes(sample))) if b'"' in sample else 0
        self._strays_are_meant = bool(request.quote) or strays >= usual

    def _pass_over(self, key: object, lines: list[str]) -> None:
        if lines := [line for line in lines if line.strip().strip(self._separator + ' "')]:
            self._passed_over[key] = len(lines), lines[0].strip()

    def _find_quoting(self) -> str:
        """The first way under which the sample is well formed."""
        for quote in ("double", "backslash", *["none"] * (self._separator in "\t|")):
            self._quote = quote
            rest = self._unfinished(self._tidied(*self._head))
            if not rest or (self._open_record.match(rest) and not self._head[1]):
                return quote
        return "double"

    def _tidied(self, data: bytes, is_last: bool) -> bytes:
        if is_last:
            data = self._without_closing_prose(data) + b"\n"
        if self._quote == "backslash":  # \xff is no part of any UTF-8
            data = data.replace(b"\\\\", b"\xff").replace(b'\\"', b'""').replace(b"\xff", b"\\")
        if self._separator == " ":  # aligned columns: keep one space between each two fields
            values = np.frombuffer(b"\n" + data.replace(b"\t", b" "), np.uint8)
            values = values[1:][(values[1:] != SPACE) | (values[:-1] > SPACE)]
            data = values[(values != SPACE) | (np.append(values[1:], 0) > SPACE)].tobytes()
        return data

    def _without_closing_prose(self, data: bytes) -> bytes:
        # Without its line end, a last line may be a row that was cut off in its first field.
        prose: list[str] = []
        may_be_prose = self._starts_with_number or data.endswith((b"\n", b"\r"))
        while may_be_prose and len(prose) < MOST_CLOSING_LINES:
            before, _, last = data.rstrip(b"\r\n").rpartition(b"\n")
            if not (before and self._is_prose(line := last.decode(errors="replace"))):
                break
            prose.append(line)
            data = before
        self._pass_over("prose", prose)
        return data

    def _is_prose(self, line: str) -> bool:
        fields = fields_at(line, 0, self._separator)[0]
        if line.count('"') % 2 or not re.search(r"[^\W\d]{2}", line):
            return False
        numbers = holds_numbers(fields, self._numeric)
        if self._separator == " ":  # where each word is a field
            if self._starts_with_number:
                return not any(holds_numbers(fields, [0]))
            return not any(numbers) and len(fields) != len(self.names)
        if self._starts_with_number and len(re.findall(r"[^\W\d]{2,}", fields[0])) > 2:
            return True  # a sentence, whatever follows its comma
        if any(numbers) or any(holds_numbers(fields, [0])):
            return False
        if len(fields) != len(self.names):
            return len(fields) == 1 or " " in fields[0].strip() or fields[1].startswith(" ")
        # As wide as a row: one whose values are all missing must still count as skipped.
        return any(re.search(r"\w\W* +\W*\w", fields[place]) for place in self._numeric) or (
            not any(fields[1:]) and self._starts_with_number
        )

    def _unfinished(self, data: bytes) -> bytes:
        """What follows the well-quoted records at the start."""
        if self._quote == "none" or b'"' not in data:
            return b""
        return pc.replace_substring_regex(pa.scalar(data), self._records, b"").as_py()  # type: ignore[no-any-return]

    def _rows_in_quotes(self, data: bytes) -> Iterator[tuple[int, int]]:
        """The start and the lines of each quoted field whose record could be as many rows."""
        fewest = STRAY_LINES_IN_TABS if self._separator == "\t" else STRAY_LINES
        for found in self._multiline.finditer(data):
            if found[0].count(b"\n") + 1 >= fewest:
                start, end = data.rfind(b"\n", 0, found.start()) + 1, data.find(b"\n", found.end())
                lines = data[start:end].decode(errors="replace").splitlines()
                rows = [line.split(self._separator) for line in lines]
                alike = sum(
                    len(row) == len(self.names) and any(holds_numbers(row, self._numeric))
                    for row in rows
                )
                if alike >= max(fewest, 0.9 * len(rows)):
                    yield found.start(), len(rows)

    def blocks(self, places: list[int]) -> Iterator[Block]:
        line, rest = self._first_line, b""
        for data, is_last in chain([self._head], self._lines):
            data = rest + self._tidied(data, is_last)
            rest = self._unfinished(data)
            whole = data[: len(data) - len(rest)]
            yield Block(whole, line, lines := count_lines(whole))
            line += lines
            if rest and (
                is_last or len(rest) > LONGEST_RECORD or not self._open_record.match(rest)
            ):
                self._refuse_quotes(f"line {line} has a stray or unclosed quote")

    def _refuse_quotes(self, cause: str) -> NoReturn:
        raise ValueError(
            f"{cause}; pass --quote none if quotes are only text, or else double or backslash"
        )

    def parse(self, block: Block, places: list[int], marks: dict[int, str]) -> list[Any]:
        odd: list[Any] = []
        labels = [str(place) for place in range(len(self.names))]
        mark = next(iter(marks.values()), ".")
        table = csv.read_csv(
            pa.py_buffer(block.data or b"\n"),
            csv.ReadOptions(use_threads=False, block_size=len(block.data) + 2, column_names=labels),
            csv.ParseOptions(
                delimiter=self._separator,
                quote_char=self._quote != "none" and '"',
                invalid_row_handler=lambda row: odd.append(row) or "skip",  # type: ignore[func-returns-value]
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
        spans_lines = len(table) + len(odd) < block.lines and self._quote != "none"
        if spans_lines and not self._strays_are_meant:
            for start, lines in self._rows_in_quotes(block.data):
                first = block.line + count_lines(block.data[:start])
                self._refuse_quotes(
                    f"lines {first} to {first + lines - 1} look like rows, but lie between two "
                    "quotes"
                )
        for row in odd:
            self._check_is_no_row(block, row)
        self._pass_over((block.line, "odd"), [row.text for row in odd])
        return table.columns  # type: ignore[no-any-return]

    def _check_is_no_row(self, block: Block, row: Any) -> None:
        """A line that does not fit the header must be blank, or a comment."""
        text = row.text.strip().strip(self._separator + " ")
        has_fields = self._separator in text.replace(" ", "")
        is_comment = text.startswith("# ") or (text.startswith("#") and not has_fields)
        if text and not is_comment:
            found = re.search(rb"(?<![^\r\n])%s[\r\n]" % re.escape(row.text.encode()), block.data)
            line = block.line + count_lines(block.data[: found.start() if found else 0])
            how = "fewer" if row.actual_columns < row.expected_columns else "more"
            raise ValueError(
                f"line {line} has {how} than the header's {len(self.names)} fields: "
                f"{row.text[:80]!r}"
            )

    def are_no_rows(self, block: Block, doubtful: Mask) -> Mask:
        fields = [
            pc.utf8_trim_whitespace(c) for c in self.parse(block, list(range(len(self.names))), {})
        ]
        blank = np.all([pc.equal(column, "").to_numpy() for column in fields], axis=0)
        commented = doubtful & pc.match_substring_regex(fields[0], "^#( |$)").to_numpy()
        self._pass_over((block.line, "full"), fields[0].filter(commented).to_pylist())
        return blank | commented  # type: ignore[no-any-return]

    def note(self) -> str:
        if not self._passed_over:
            return ""
        counts, examples = zip(*self._passed_over.values(), strict=True)
        lines = f"{sum(counts):,} line{'s' * (sum(counts) > 1)}"
        return f"passed over {lines} of title, comment or prose, such as {examples[0][:60]!r}"
