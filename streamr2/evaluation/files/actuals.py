"""Joins a log with the actual values in another file. DuckDB does it, on disk if need be."""

from collections.abc import Generator, Iterable, Iterator
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pyarrow as pa

from streamr2.evaluation.files.file_reader import Rows
from streamr2.kernel.threads import spans

SETTINGS = {"memory_limit": "160MB", "threads": "2", "autoinstall_known_extensions": "false"}
BATCH_ROWS = 1 << 17
PART_ROWS = 1 << 20  # DuckDB joins and sorts so many within its memory limit; more, it may not
REPEATED = """select id from actuals where id is not null and hash(id) % $parts = $part
    group by id having count(*) > 1 limit 1"""
MATCHES = """insert into matched select row, actual
    from (select row, id from log where hash(id) % $parts = $part)
    join (from actuals where hash(id) % $parts = $part) using (id) order by row"""
JOINED = """select actual, file, columns('^[0-9]+$')
    from (from log where row >= $first and row < $end)
    left join (from matched where row >= $first and row < $end) using (row) order by row"""


def with_actuals(
    log: Iterable[tuple[int, Rows]], actuals: Iterable[Rows], on: str, true: str
) -> Generator[tuple[int, Rows]]:
    """The log's rows in order, each batch with its file's number. No match is a missing value."""
    with (
        TemporaryDirectory(prefix="streamr2-") as folder,
        duckdb.connect(f"{folder}/join.db", config=dict(SETTINGS)) as database,
    ):
        database.execute("create table actuals (id varchar, actual double)")
        for rows in actuals:
            table = pa.table({"id": rows.keys[on], "actual": rows.numbers[true]})
            database.from_arrow(table).insert_into("actuals")
        parts = 1 + database.execute("select count(*) from actuals").fetchall()[0][0] // PART_ROWS
        shares = [{"parts": parts, "part": part} for part in range(parts)]
        for share in shares:
            for (repeated,) in database.execute(REPEATED, share).fetchall():
                raise ValueError(f"--actuals has the {on} {repeated!r} more than once")
        first, shape = 0, None
        for number, rows in log:
            count = len(rows.keys[on])
            seconds = np.zeros(count) if rows.seconds is None else rows.seconds
            own = {"row": np.arange(first, first + count), "file": np.full(count, number)}
            rest = enumerate([seconds, *rows.numbers.values(), *rows.keys.values()])
            columns = {**own, "id": rows.keys[on], **{str(i): column for i, column in rest}}
            relation = database.from_arrow(pa.table(columns))
            relation.insert_into("log") if shape else relation.create("log")
            first, shape = first + count, rows
        if not shape:
            return
        database.execute("create table matched (row bigint, actual double)")
        for share in shares:
            database.execute(MATCHES, share)
        for start, end in spans(0, first, BATCH_ROWS):
            table = database.sql(JOINED, params={"first": start, "end": end}).to_arrow_table()
            for batch in table.combine_chunks().to_batches():
                yield from _by_file(batch, shape, true)


def _by_file(batch: pa.RecordBatch, shape: Rows, true: str) -> Iterator[tuple[int, Rows]]:
    files, count = np.asarray(batch["file"]), len(shape.numbers)
    for number in np.unique(files).tolist():
        actual, _, seconds, *rest = batch.filter(files == number).columns
        values = map(np.asarray, [actual, *rest[:count]])
        numbers = dict(zip([true, *shape.numbers], values, strict=True))
        keys = dict(zip(shape.keys, rest[count:], strict=True))
        yield number, Rows(numbers, None if shape.seconds is None else np.asarray(seconds), keys)
