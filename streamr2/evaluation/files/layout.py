"""Finds the wanted columns in a file, and writes the SQL that reads them."""

import csv
import difflib
import glob
import io
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from streamr2.evaluation.files.sources import Source
from streamr2.saving.files import IS_A_DATABASE, SQLITE_MAGIC

HEAD_LINES = 1000  # the header must stand within these
HEAD_CHARACTERS = 1 << 20
MOST_ODD_LINES = 100_000
QUOTE = '"'
SEPARATORS = (",", ";", "\t", "|", " ")


def literal(text: str | None) -> str:
    return "null::varchar" if text is None else "'" + text.replace("'", "''") + "'"


@dataclass
class Layout:
    """A file as a table with the columns c0, c1..., so that no name from it enters a query."""

    reader: str  # a table function; for delimited text, only its first arguments
    names: list[str]
    types: list[str]
    separator: str | None = None  # only delimited text has one
    title_lines: int = 0
    untidy: bool = False  # DuckDB loses rows after a quote in a title, or a new kind of line end
    file: str = ""
    partitions: dict[str, str | None] = field(default_factory=dict)

    @property
    def table(self) -> str:
        if self.separator:
            return self.typed(set(), f"store_rejects=true, rejects_limit={MOST_ODD_LINES}")
        return f"{self.reader} as file({', '.join(f'c{i}' for i in range(len(self.names)))})"

    def typed(self, doubles: set[str], options: str) -> str:
        """Delimited text, with these columns parsed as numbers and the others left as text."""
        types = {
            f"c{i}": "double" if f"c{i}" in doubles else "varchar" for i in range(len(self.names))
        }
        return f"read_csv({self.reader}, columns={types}, {options})"

    def column(self, wanted: str) -> tuple[str, str]:
        """The SQL for a column, and its type."""
        found = matches(wanted, self.names)
        if len(found) > 1:
            raise ValueError(f"{len(found)} columns are named {wanted!r}; rename all but one")
        if found:
            return f"c{found[0]}", self.types[found[0]]
        if found := matches(wanted, self.partitions):
            return literal(list(self.partitions.values())[found[0]]), "VARCHAR"
        names = {folded(name): name for name in [*self.names, *self.partitions] if name.strip()}
        near = [name for name in names if folded(wanted) in name and len(wanted) > 2]
        near = list(dict.fromkeys(difflib.get_close_matches(folded(wanted), names) + near))
        shown = ", ".join(f"{names[name]!r:.60}" for name in (near or list(names))[:12])
        hint = f"did you mean {shown}?" if near else f"its columns are {shown}"
        more = " and more" if not near and len(names) > 12 else ""
        lone = "; if that is several, pass --sep" if self.separator and len(names) == 1 else ""
        raise ValueError(f"no column {wanted!r}; {hint}{more}{lone}")


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def matches(wanted: str, names: Iterable[str]) -> list[int]:
    """Where `wanted` stands; letter case and stray spaces count only to break a tie."""
    near = {i: name for i, name in enumerate(names) if folded(name) == folded(wanted)}
    return [i for i, name in near.items() if name.strip() == wanted.strip()] or list(near)


def find_layout(database: Any, source: Source, wanted: list[str], separator: str | None) -> Layout:
    magic = source.magic()
    quoted = literal(glob.escape(str(source.path)))
    path = quoted + ", hive_partitioning=false"
    if magic == b"PK\3\4":
        raise ValueError("this is a zip archive or a workbook; unpack it, or save it as CSV")
    if source.magic(len(SQLITE_MAGIC)) == SQLITE_MAGIC:
        raise ValueError(f"this {IS_A_DATABASE}")
    if magic == b"PAR1":
        reader = f"read_parquet({path})"
        relation = database.sql(f"from {reader}")
        names = relation.columns
        if any(re.search(r"_\d+$", name) for name in names):  # DuckDB calls a Y beside a y "Y_1"
            stored = {
                row[0]
                for row in database.sql(f"select name from parquet_schema({quoted})").fetchall()
            }
            names = [name if name in stored else name.rpartition("_")[0] for name in names]
        layout = Layout(reader, names, list(map(str, relation.types)))
    else:
        path += f", compression='{'gzip' if source.is_gzip() else 'uncompressed'}'"
        with source.text() as text:
            lines = io.StringIO(text.read(HEAD_CHARACTERS)).readlines()[:HEAD_LINES]
            mixed_line_ends = isinstance(text.newlines, tuple)
        start = next((line.strip() for line in lines if line.strip()), None)
        if start is None:
            raise ValueError("the file is empty")
        if re.match(r'\[\s*(\{|$)|\{\s*("|$)', start):
            layout = _json_layout(database, path, wanted)
        else:
            inside = [name for name in wanted if not matches(name, source.partitions)]
            layout = _text_layout(path, lines, inside, separator)
            layout.untidy |= mixed_line_ends
    layout.file, layout.partitions = source.name, source.partitions
    return layout


def _json_layout(database: Any, path: str, wanted: list[str]) -> Layout:
    path += ", format='auto'"
    for limit in (f"limit {HEAD_LINES}", ""):  # a key may first appear late
        keys = (
            f"select distinct unnest(json_keys(json)) from (from read_json_objects({path}) {limit})"
        )
        names = sorted(name for (name,) in database.sql(keys).fetchall())
        if all(matches(name, names) for name in wanted):
            names = list(dict.fromkeys(names[i] for name in wanted for i in matches(name, names)))
            break
    if len(set(map(folded, names))) < len(names):
        raise ValueError("some of its keys differ only in letter case; rename them")
    columns = ", ".join(f"{literal(name)}: 'varchar'" for name in names)
    return Layout(
        f"read_json({path}, records=true, columns={{{columns}}})", names, ["VARCHAR"] * len(names)
    )


def _find_header(
    lines: list[str], wanted: list[str], separators: Iterable[str]
) -> tuple[int, str, list[str]]:
    """The number, separator and fields of the line that names the most wanted columns.

    DuckDB's sniffer, which cannot know them, may take rows of data for a title and drop them.
    """
    candidates = []
    for delimiter, (number, line) in product(separators, enumerate(lines)):
        first = line.lstrip("# ") if line.startswith("#") else line  # as numpy.savetxt writes
        rows = [first, *lines[number + 1 : number + 9]]
        names = next(csv.reader(rows, delimiter=delimiter, skipinitialspace=delimiter != " "), [])
        present = set(map(folded, names))
        found = sum(folded(name) in present for name in wanted)
        rank = (found, delimiter != " ", first is line, len(names) if not found else 0)
        candidates.append((rank, (number, delimiter, names)))
        if rank[:3] == (len(wanted), True, True):
            break
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _text_layout(path: str, lines: list[str], wanted: list[str], separator: str | None) -> Layout:
    skip, delimiter, names = _find_header(lines, wanted, [separator] if separator else SEPARATORS)
    while len(names) > 1 and not names[-1] and delimiter == " ":
        names.pop()
    if delimiter == " " and "" in names:
        raise ValueError(
            "its columns are aligned with runs of spaces; put one separator between them"
        )
    reader = (
        f"{path}, auto_detect=false, skip={skip}, header=true, delim={literal(delimiter)}, "
        f"quote={literal(QUOTE)}, escape={literal(QUOTE)}"
    )
    untidy = QUOTE in "".join(lines[:skip])
    return Layout(reader, names, ["VARCHAR"] * len(names), delimiter, skip, untidy)


def check_odd_lines(database: Any, layout: Layout) -> None:
    """Of the lines that did not fit the header, only blanks and comments may be passed over."""
    separator = layout.separator or ""
    odd = database.sql("select line, csv_line, error_type from reject_errors order by 1").fetchall()
    for number, line, fault in odd:
        text = line.strip().strip(separator + " ")
        is_comment = text.startswith("# ") or (text.startswith("#") and separator not in text)
        if text and not is_comment:
            cause = {
                "MISSING COLUMNS": f"has fewer than the header's {len(layout.names)} fields",
                "TOO MANY COLUMNS": f"has more than the header's {len(layout.names)} fields",
                "UNQUOTED VALUE": "has a stray or unclosed quote",
                "INVALID ENCODING": "is not UTF-8",
                "INVALID STATE": "has a stray quote, or another kind of line end",
            }.get(fault, f"cannot be read ({fault.lower()})")
            raise ValueError(f"line {number} {cause}: {line.strip()[:80]!r}")
    if len(odd) >= MOST_ODD_LINES:
        raise ValueError("it has too many comments and partial blank lines among its rows")
