"""Finds the header and the separator in the first lines of delimited text."""

import re
from itertools import accumulate
from typing import NamedTuple

from streamr2.files.request import Request, folded, matches

HEAD_LINES = 1000  # the header must stand within these
SEPARATORS = (",", ";", "\t", "|", " ")
SAMPLE_ROWS = 20
NUMBER = re.compile(r"\s*[+−-]?[.,]?\d[\d.,\s']*([eE][+-]?\d+)?%?\s*")


class Header(NamedTuple):
    separator: str
    names: list[str]
    titles: list[str]  # the lines above it
    end: int  # where the rows begin, in characters


def fields_at(text: str, start: int, separator: str) -> tuple[list[str], int]:
    """The fields of the record that starts there, with their quotes; and where it ends."""
    gap = r"[ \t]+" if separator == " " else re.escape(separator)
    bare = r"[^ \t\r\n]*" if separator == " " else rf"[^{gap}\r\n]*"
    field = re.compile(
        rf' *("[^"]*(?:""[^"]*)*"(?= *(?:{gap}|[\r\n]|\Z))|{bare}) *?({gap}|\r\n?|\n|\Z)'
    )
    fields = []
    while found := field.match(text, start):
        start = found.end()
        fields += [found[1]] if found[1] or separator != " " else []
        if found[2] in "\r\n":
            break
    return fields, start


def unquoted(field: str) -> str:
    return (
        field[1:-1].replace('""', '"') if len(field) > 1 and field[0] == field[-1] == '"' else field
    )


def find_header(text: str, request: Request, wanted: list[str]) -> Header:
    """The line that names the most `wanted` columns. A sniffer, not knowing them, may lose rows."""
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n|\Z)", text[: _end_of_lines(text, HEAD_LINES)])
    starts = [0, *accumulate(map(len, lines))]
    if not request.has_header:
        return _numbered_columns(
            [line for line in lines if line.strip() and line[0] != "#"], request
        )
    words = {word for name in wanted for word in folded(name).split('"')[0].split()[:1]}
    best: tuple[tuple[int, ...], Header] | None = None
    for number, line in enumerate(lines):
        if line.strip() and (best is None or any(map(folded(line).__contains__, words))):
            # numpy.savetxt writes its header as a comment.
            indent = len(line) - len(line.lstrip("# ")) if line.startswith("#") else 0
            for separator in [request.separator] if request.separator else SEPARATORS:
                fields, end = fields_at(text, starts[number] + indent, separator)
                names = list(map(unquoted, fields))
                found = sum(bool(matches(name, names)) for name in wanted)
                # A title may name the columns too, but the rows below it do not fit.
                fits = len(fields_at(text, end, separator)[0]) - len(names) in (0, 1)
                rank = (
                    found,
                    separator != " " and len(names) > 1,
                    not indent,
                    fits,
                    len(names) * (not found),
                )
                if best is None or rank > best[0]:
                    best = rank, Header(separator, names, lines[:number], end)
            if best and best[0][:4] >= (len(wanted), best[1].separator != " ", True, True):
                break
    if best is None:
        raise ValueError("the file is empty")
    _check_titles(best[1], request)
    return _with_surplus_field(best[1], text)


def _end_of_lines(text: str, count: int) -> int:
    return re.compile(rf"(?:[^\r\n]*(?:\r\n?|\n|\Z)){{1,{count}}}").match(text).end()  # type: ignore[union-attr]


def _numbered_columns(lines: list[str], request: Request) -> Header:
    # The comma comes late, since decimal commas also give each line as many fields.
    for separator in [request.separator] if request.separator else "\t;|, ":
        counts = [len(fields_at(line, 0, separator)[0]) for line in lines[:SAMPLE_ROWS]] or [0]
        if counts[0] > 1 and 2 * counts.count(counts[0]) > len(counts):
            break
    return Header(separator, [str(number + 1) for number in range(counts[0])], [], 0)


def holds_numbers(fields: list[str], places: list[int]) -> list[bool]:
    return [
        place < len(fields) and bool(NUMBER.fullmatch(unquoted(fields[place]))) for place in places
    ]


def _check_titles(header: Header, request: Request) -> None:
    places = [place for name in request.numbers for place in matches(name, header.names)]
    for number, line in enumerate(header.titles, 1):
        fields = fields_at(line, 0, header.separator)[0]
        if places and len(fields) == len(header.names) and all(holds_numbers(fields, places)):
            raise ValueError(
                f"line {number} looks like a row, but stands above the header in line "
                f"{len(header.titles) + 1}; move the header to the top"
            )


def _with_surplus_field(header: Header, text: str) -> Header:
    """Where every row has one more field: R's row names come first, a closing separator last."""
    rows: list[list[str]] = []
    end = header.end
    while len(rows) < SAMPLE_ROWS and end < len(text):
        fields, end = fields_at(text, end, header.separator)
        rows += [fields] if len(fields) > 1 else []
    if {len(row) for row in rows} != {len(header.names) + 1}:
        return header
    firsts = [row[0] for row in rows]
    distinct, quoted = len(set(firsts)) == len(firsts), all(first[:1] == '"' for first in firsts)
    counting = all(unquoted(first).isdecimal() for first in firsts) and distinct
    like_names = distinct and (counting or not any(map(NUMBER.fullmatch, firsts)))
    if any(row[-1] for row in rows):
        # Among commas, a leading whole number may be the first half of a decimal.
        has_names = like_names and (quoted or not counting or header.separator != ",")
        return header._replace(names=["", *header.names]) if has_names else header
    if quoted and counting:
        return header._replace(names=["", *header.names])
    if like_names and (not counting or firsts[0] == "1" or quoted):
        raise ValueError(
            "its rows have a field more than its header, at their start or their end; name that "
            "column"
        )
    return header._replace(names=[*header.names, ""])
