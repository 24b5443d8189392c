import array
import collections
import datetime
import tracemalloc
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracle import P, Y

import streamr2 as sr

WANT = sr.score(Y, P).summary()
DTYPES = [*"bhilqBHILQefdg", ">f8", ">i4", "O"]
DECIMALS = [Decimal(y) for y in Y]

HOLDERS = {
    **{f"numpy {code}": np.array(Y, dtype=code) for code in DTYPES},
    "strided": np.repeat(np.array(Y, dtype=float), 3)[::3],
    "reversed": np.array(Y[::-1], dtype=np.float32)[::-1],
    "unaligned": np.frombuffer(b"x" + np.array(Y, dtype=float).tobytes(), offset=1),
    "record field": np.array([(1, y) for y in Y], dtype="i1,f8")["f1"],
    "little-endian": np.array(Y, np.dtype("f8").newbyteorder("<")),
    "column": np.array(Y)[:, None],
    "masked": np.ma.array(Y),
    "tuple": tuple(Y),
    "nested": [[y] for y in Y],
    "deque": collections.deque(Y),
    "array": array.array("d", Y),
    "decimals": DECIMALS,
    "fractions": [Fraction(y) for y in Y],
    "pandas": pd.Series(Y, index=[5, 4, 3, 2, 1, 0]),
    "pandas frame": pd.DataFrame({"y": Y}),
    "pandas index": pd.Index(Y),
    "pandas nullable": pd.Series(Y, dtype="Int64"),
    "pandas array": pd.array(Y, dtype="Float32"),
    "pandas arrow": pd.Series(Y, dtype="int16[pyarrow]"),
    "pandas decimal": pd.Series(DECIMALS),
    "pandas category": pd.Series(Y, dtype="category"),
    "polars": pl.Series(Y, dtype=pl.Float64),
    "polars integer": pl.Series(Y),
    "polars frame": pl.DataFrame({"y": Y}),
    "polars decimal": pl.Series(DECIMALS),
    "arrow": pa.array(Y, pa.float64()),
    "arrow chunks": pa.chunked_array([Y[:2], Y[2:]]),
    "arrow decimal": pa.array(DECIMALS),
    "arrow dictionary": pa.array(Y).dictionary_encode(),
    "arrow table": pa.table({"y": Y}),
}
GAPS = {
    "list": [1, None, 3],
    "numpy": np.array([1, np.nan, 3], dtype=np.float32),
    "masked": np.ma.array([1, 2, 3], mask=[0, 1, 0]),
    "masked objects": np.ma.array([1, 2, 3], mask=[0, 1, 0], dtype=object),
    "pandas": pd.Series([1, None, 3], dtype="Int64"),
    "pandas objects": pd.Series([1, pd.NA, 3], dtype=object),
    "pandas arrow": pd.Series([1, None, 3], dtype="double[pyarrow]"),
    "polars": pl.Series([1, None, 3]),
    "polars decimal": pl.Series([Decimal(1), None, Decimal(3)]),
    "arrow": pa.array([1, None, 3]),
    "arrow decimal": pa.array([Decimal(1), None, Decimal(3)]),
}
NOT_NUMBERS = {
    "list": ["1", "2"],
    "bytes": [b"1", b"2"],
    "numpy text": np.array(["1", "2"]),
    "complex": np.array([1, 2j]),
    "times": np.array([1, 2], dtype="datetime64[ns]"),
    "durations": np.array([1, 2], dtype="timedelta64[ns]"),
    "dates": [datetime.date(2024, 1, 1)] * 2,
    "pandas text": pd.Series(["1", "2"]),
    "pandas zoned times": pd.Series(pd.to_datetime([1, 2], utc=True)),
    "polars text": pl.Series(["1", "2"]),
    "arrow text": pa.array(["1", "2"]),
    "huge": [10**400, 1],
}


@pytest.mark.parametrize("name", HOLDERS)
def test_every_holder_gives_the_same_result(name, each_kernel):
    assert sr.score(HOLDERS[name], np.array(P)).summary() == sr.score(Y, P).summary()
    assert sr.score(Y, P, HOLDERS[name]).summary() == sr.score(Y, P, Y).summary()


@pytest.mark.parametrize("name", [n for n in HOLDERS if not n.endswith(("frame", "table"))])
def test_every_holders_elements_are_rows(name):
    acc = sr.Accumulator()
    for y, p in zip(HOLDERS[name], P, strict=True):
        acc.update(y, p)
    assert acc.summary() == pytest.approx(WANT, rel=1e-14)


def test_iterators_and_booleans():
    assert sr.score(iter(Y), (p for p in P)).summary() == WANT
    assert sr.score(Y, P, np.array(Y) > 4).n == 4


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    for dtype in (torch.float64, torch.float32, torch.float16, torch.bfloat16):
        p = torch.tensor(P, dtype=dtype, requires_grad=True)
        assert sr.score(torch.tensor(Y), p[:, None]).summary() == WANT
        acc = sr.Accumulator()
        for y_row, p_row in zip(torch.tensor(Y), p, strict=True):
            acc.update(y_row, p_row)
        assert acc.summary() == pytest.approx(WANT, rel=1e-14)


def test_decimals_become_the_nearest_float():
    decimals = [Decimal(i) / 10**7 + 10**9 for i in range(1, 3000, 7)]
    for column in (pa.array(decimals), pl.Series(decimals)):
        assert sr.score(column, [float(d) for d in decimals]).sse == 0


@pytest.mark.parametrize("name", GAPS)
def test_a_missing_value_is_named_or_skipped(name):
    with pytest.raises(ValueError, match=r'y_pred\[1\] is NaN or missing; pass nan_policy="omit"'):
        sr.score([1, 2, 4], GAPS[name])
    batched = sr.score([1, 2, 4], GAPS[name], nan_policy="omit")
    by_row = sr.Accumulator(nan_policy="omit")
    for row in zip([1, 2, 4], GAPS[name], strict=True):
        by_row.update(*row)
    assert (batched.n, batched.n_skipped, batched.sse) == (2, 1, 1)
    assert (by_row.n, by_row.n_skipped, by_row.sse) == (2, 1, 1)


@pytest.mark.parametrize("name", NOT_NUMBERS)
def test_what_is_not_a_number_is_refused(name):
    acc = sr.Accumulator(nan_policy="omit")
    with pytest.raises(ValueError, match=r"y_true\[0\] is"):
        acc.update_many(NOT_NUMBERS[name], [1, 2])
    with pytest.raises(ValueError, match="y_true is"):
        acc.update(NOT_NUMBERS[name][0], 1)


@pytest.mark.parametrize(
    ("p", "message"),
    [
        (3.0, "one value per row"),
        (np.array(3.0), "one value per row"),
        ("345678", "one value per row"),
        (set(range(6)), "one value per row"),
        (dict.fromkeys(Y), "one value per row"),
        (np.ones(1), "unequal lengths"),
        (np.ones((6, 2)), r"shape \(6, 2\)"),
        (np.ones((1, 6)), r"shape \(1, 6\)"),
    ],
)
def test_nothing_is_broadcast(p, message):
    with pytest.raises(ValueError, match=message):
        sr.score(np.array(Y), p)


def test_a_batch_is_not_a_row():
    with pytest.raises(ValueError, match="update_many and its kin take batches"):
        sr.Accumulator().update(np.array(Y), np.array(P))


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "u1", ">f8"])
def test_memory_stays_flat(dtype):
    y = np.ones(6_000_000, dtype)[::2]
    tracemalloc.start()
    assert sr.score(y, y, y).n == len(y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6
