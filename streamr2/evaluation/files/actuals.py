"""Joins a log with the actual values in another file. DuckDB does it, on disk if need be."""

from collections.abc import Generator, Iterable, Iterator
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pyarrow as pa

from streamr2.evaluation.files.file_reader import Rows

SETTINGS = {"memory_limit": "160MB", "threads": "2", "autoinstall_known_extensions": "false"}
BATCH_ROWS = 1 << 17
REPEATED = "select id from actuals where id is not null group by id having count(*) > 1 limit 1"
JOINED = """select actual, file, log.* exclude (row, file, id)
    from log left join actuals using (id) order by row"""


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
        for (repeated,) in database.execute(REPEATED).fetchall():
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
        if shape:
            with database.sql(JOINED).to_arrow_reader(BATCH_ROWS) as stream:
                for batch in stream:
                    yield from _by_file(batch, shape, true)


def _by_file(batch: pa.RecordBatch, shape: Rows, true: str) -> Iterator[tuple[int, Rows]]:
    files, count = np.asarray(batch["file"]), len(shape.numbers)
    for number in np.unique(files).tolist():
        actual, _, seconds, *rest = batch.filter(files == number).columns
        values = map(np.asarray, [actual, *rest[:count]])
        numbers = dict(zip([true, *shape.numbers], values, strict=True))
        keys = dict(zip(shape.keys, rest[count:], strict=True))
        yield number, Rows(numbers, None if shape.seconds is None else np.asarray(seconds), keys)
