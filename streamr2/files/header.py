"""Finds the header and the separator in the first lines of delimited text."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

from streamr2.files.numbers import is_missing, is_number
from streamr2.files.request import Request, folded, matches, places_of, repeats_a_name

HEAD_LINES = 1000  # the header must stand within these
SAMPLE_ROWS = 20
SEPARATORS = ",;\t| "
# Without names to go by, the comma comes late, since decimal commas split a line just as well.
SEPARATORS_OF_NUMBERS = "\t;|, "
LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class Header(NamedTuple):
    separator: str
    names: list[str]
    titles: list[str]  # the lines above it
    end: int  # where the rows begin, in characters


class Fit(NamedTuple):
    """How well a line serves as the header. Earlier fields count for more."""

    names_found: int
    has_separator: bool  # spaces would also split a title into its words
    is_no_comment: bool
    next_line_fits: bool


def find_header(text: str, request: Request, wanted: list[str]) -> Header:
    if not text or text.isspace():
        raise ValueError("the file is empty")
    if not request.has_header or all(map(str.isdecimal, request.numbers)):
        header = _above_the_numbers(text, request)
        if not request.has_header:
            return header._replace(
                names=[str(place + 1) for place in range(len(header.names))],
                titles=LINE.findall(text, 0, header.end),
            )
        if repeats_a_name(header.names) and not all(matches(n, header.names) for n in wanted):
            return header
    header = _with_the_names(text, request, wanted)
    places = [place for name in request.numbers for place in places_of(name, header.names)]
    for number, line in enumerate(header.titles, 1):
        if is_row(split(line, header.separator), len(header.names), places, request):
            raise ValueError(
                f"line {number} looks like a row, but stands above the header in line "
                f"{len(header.titles) + 1}; move the header to the top, or pass --comment with "
                "the text that the line starts with"
            )
    return _with_unnamed_column(header, text)


@cache
def _field_pattern(separator: str) -> re.Pattern[str]:
    """Match a field, and then the separator or line end that follows it."""
    gap = r"[ \t]+" if separator == " " else re.escape(separator)
    bare = r"[^ \t\r\n]*" if separator == " " else rf"[^{gap}\r\n]*"
    quoted = rf'"[^"]*+(?:""[^"]*+)*+"(?= *(?:{gap}|[\r\n]|\Z))'
    return re.compile(rf" *({quoted}|{bare}) *?({gap}|\r\n?|\n|\Z)")


def fields_at(text: str, start: int, separator: str) -> tuple[list[str], int]:
    """Give the fields of the record that starts there, with their quotes; and where it ends."""
    field = _field_pattern(separator)
    fields = []
    while found := field.match(text, start):
        start = found.end()
        fields += [found[1]] if found[1] or separator != " " else []
        if found[2] in "\r\n":
            break
    return fields, start


def unquoted(field: str) -> str:
    is_quoted = len(field) > 1 and field[0] == field[-1] == '"'
    return field[1:-1].replace('""', '"') if is_quoted else field


def split(line: str, separator: str) -> list[str]:
    if separator != " " and '"' not in line:
        return line.rstrip("\r\n").split(separator)
    return list(map(unquoted, fields_at(line, 0, separator)[0]))


def is_row(fields: list[str], width: int, places: list[int], request: Request) -> bool:
    """Whether the fields could be scored, if the values stand at these places."""
    if len(fields) != width or max(places, default=width) >= width:
        return False
    values = [fields[place] for place in places if not is_missing(fields[place], request.missing)]
    return bool(values) and all(map(is_number, values))


def _first_lines(text: str) -> Iterator[re.Match[str]]:
    return islice(LINE.finditer(text), HEAD_LINES)


def _with_the_names(text: str, request: Request, wanted: list[str]) -> Header:
    """Choose the first line and separator that give the most of the wanted names."""
    # Splitting is slow, so after the first line, only those with a wanted word are tried.
    words = {word for name in wanted for word in folded(name).split('"')[0].split()[:1]}
    best, header = Fit(-1, False, False, False), Header(",", [], [], 0)
    for line in _first_lines(text):
        is_worth_trying = not header.names or any(map(folded(line[0]).__contains__, words))
        if not (line[0].strip() and is_worth_trying):
            continue
        # numpy.savetxt writes its header as a comment.
        indent = len(line[0]) - len(line[0].lstrip("# ")) if line[0].startswith("#") else 0
        for separator in request.separator or SEPARATORS:
            fields, end = fields_at(text, line.start() + indent, separator)
            names = list(map(unquoted, fields))
            fit = Fit(
                names_found=sum(bool(matches(name, names)) for name in wanted),
                has_separator=separator != " " and len(names) > 1,
                is_no_comment=not indent,
                next_line_fits=len(fields_at(text, end, separator)[0]) - len(names) in (0, 1),
            )
            if fit > best:
                titles = LINE.findall(text, 0, line.start())
                best, header = fit, Header(separator, names, titles, end)
        if best.names_found == len(wanted) and best.is_no_comment and best.next_line_fits:
            break
    return header


def _above_the_numbers(text: str, request: Request) -> Header:
    """Find where columns that go by number begin. Only a line that repeats a name is a header."""
    places = [int(name) - 1 for name in request.numbers if name.isdecimal() and int(name)]
    lines = [line for line in _first_lines(text) if line[0].strip()]

    def splits() -> Iterator[tuple[str, list[str]]]:
        for separator in request.separator or SEPARATORS_OF_NUMBERS:
            yield from ((separator, split(n[0], separator)) for n in lines if separator in n[0])

    rows = (found for found in splits() if is_row(found[1], len(found[1]), places, request))
    separator, row = next(rows, None) or next(splits(), (",", [""]))
    header = None
    for number, line in enumerate(lines):
        fields = split(line[0], separator)
        if len(fields) == len(row):
            titles = [title[0] for title in lines[:number]]
            numbered = [str(place + 1) for place in range(len(row))]
            header = header or Header(separator, numbered, titles, line.start())
            values = [fields[place] for place in places if place < len(fields)]
            if any(fields[1:]):  # a spreadsheet pads a title with separators
                is_text = not any(is_number(v) or is_missing(v, request.missing) for v in values)
                if is_text and repeats_a_name(fields) and "inf" not in values:
                    return Header(separator, fields, titles, line.end())
                return header
    return Header(separator, [str(place + 1) for place in range(len(row))], [], 0)


def _with_unnamed_column(header: Header, text: str) -> Header:
    """Explain a field more in every row: R's row names come first, a closing separator last."""
    rows: list[list[str]] = []
    end = header.end
    while len(rows) < SAMPLE_ROWS and end < len(text):
        fields, end = fields_at(text, end, header.separator)
        if len(fields) == len(header.names) + 1:
            rows.append(fields)
        elif len(fields) > 1:
            return header
    if not rows:
        return header
    firsts = [row[0] for row in rows]
    are_quoted = all(first.startswith('"') for first in firsts)
    are_whole = all(unquoted(first).isdecimal() for first in firsts)
    are_words = not any(map(is_number, firsts))
    could_be_names = len(set(firsts)) == len(firsts) and (are_quoted or are_whole or are_words)
    named_first = header._replace(names=["", *header.names])
    if any(row[-1] for row in rows):
        # Among commas, a bare whole number may be the first half of a decimal.
        is_doubtful = are_whole and not are_quoted and header.separator == ","
        return named_first if could_be_names and not is_doubtful else header
    if could_be_names and are_quoted and are_whole:
        return named_first
    if could_be_names and (are_words or firsts[0] == "1"):
        raise ValueError(
            "its rows have a field more than its header, at their start or their end; name that "
            "column, or pass --no-header and give the columns by number"
        )
    return header._replace(names=[*header.names, ""])
