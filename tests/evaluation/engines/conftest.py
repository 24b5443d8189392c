from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from oracle import assert_exact

import streamr2 as sr


class Log:
    """A table with a decimal, a nullable and a null-keyed column, far from zero."""

    def __init__(self):
        rng = np.random.default_rng(0)
        y = [Decimal(int(cents)) / 100 + 10**9 for cents in rng.integers(10_000, size=240)]
        self.table = pa.table(
            {
                "y.true": y,
                "p": [None if i % 17 == 5 else int(v) + i % 7 for i, v in enumerate(y)],
                "w": rng.choice([0, 0.5, 2], 240),
                "k": [["a", None, "b"][i % 3] for i in range(240)],
                "id": range(240),
            }
        )

    def check(self, source):
        rows = [row for row in self.table.to_pylist() if row["p"] is not None]
        groups = sr.score_table(source(), "y.true", "p", "w", by="k", nan_policy="omit")
        total = sr.score_table(source(), y_true="y.true", y_pred="p", nan_policy="omit")
        assert set(groups) == {"a", "b", None}
        for key, group in groups.items():
            assert_exact(
                group, [(float(r["y.true"]), r["p"], r["w"]) for r in rows if r["k"] == key]
            )
        assert_exact(total, [(float(r["y.true"]), r["p"]) for r in rows])
        assert total.n_skipped == 240 - len(rows)

    def check_refusals(self, source):
        with pytest.raises(ValueError, match=r"column 'p', row \d+ is NaN or missing"):
            sr.score_table(source(), "y.true", "p")
        with pytest.raises(ValueError, match="no column 'q'"):
            sr.score_table(source(), "y.true", "q")


@pytest.fixture(scope="session")
def log():
    return Log()
