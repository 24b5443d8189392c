"""Streams a CSV file through DuckDB into accumulators."""

import glob
from pathlib import Path

import duckdb

from streamr2.accumulators.accumulator import Accumulator

MISSING = ["", "na", "n/a", "nan", "null", "none"]


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def score_file(path: Path, true: str, models: list[str]) -> dict[str, Accumulator]:
    if not path.is_file():
        raise ValueError(f"{path}: no such file")
    try:
        with duckdb.connect() as database:
            table = database.read_csv(glob.escape(str(path)), all_varchar=True, header=True)
            return _score(table, true, models)
    except (duckdb.Error, OSError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None


def _score(table: duckdb.DuckDBPyRelation, true: str, models: list[str]) -> dict[str, Accumulator]:
    names = list(dict.fromkeys([true, *models]))
    selected = []
    for name in names:
        if name not in table.columns:
            raise ValueError(f"no column {name!r}; it has {', '.join(map(repr, table.columns))}")
        number = f"try_cast({quoted(name)} as double)"
        is_word = f"{number} is null and lower(trim({quoted(name)})) not in {tuple(MISSING)}"
        selected += [number, f"case when {is_word} or isinf({number}) then {quoted(name)} end"]
    scores = {model: Accumulator(nan_policy="omit") for model in models}
    first_row = 1
    for batch in table.select(", ".join(selected)).to_arrow_reader(1 << 17):
        for name, words in zip(names, batch.columns[1::2], strict=True):
            if words.null_count < len(words):
                row = words.is_valid().index(True).as_py()
                raise ValueError(
                    f"column {name!r}, row {first_row + row}: "
                    f"{words[row].as_py()!r} is not a finite number"
                )
        numbers = dict(zip(names, batch.columns[::2], strict=True))
        for model, accumulator in scores.items():
            accumulator.update_many(numbers[true], numbers[model])
        first_row += len(batch)
    return scores
