"""A small backtest whose cells are far apart, constant, missing in places and partly masked."""

from fractions import Fraction

import numpy as np
import pandas as pd
from oracle import Exact, assert_close, ratio

ROWS, RNG = 600, np.random.default_rng(0)
STORE = RNG.choice(["near", "near", "near", "far", "flat"], ROWS)
Y = np.where(STORE == "flat", 0.1, RNG.normal(size=ROWS) + 1.7e9 * (STORE == "far"))
LOG = pd.DataFrame(
    {
        "y": Y,
        **{name: Y + RNG.normal(size=ROWS) for name in ("p", "q", "naive")},
        "w": RNG.choice([0, 0.1, 1, 30], ROWS),
        "store": STORE,
        "kind": RNG.choice(["a", "b"], ROWS),
        "t": pd.Timestamp("2024-01-31", tz="UTC")
        + pd.to_timedelta(RNG.integers(0, 2000, ROWS), "min"),
    }
)
for name in ("y", "q", "naive"):
    LOG.loc[RNG.random(ROWS) < 0.05, name] = np.nan
LOG.loc[LOG.w == 0, "p"] = 1e300
OPTIONS = {
    **{"y_true": "y", "y_pred": ["p", "q"], "weight": "w", "by": ["store", "kind"], "time": "t"},
    **{"every": "1mo", "tz": "Asia/Kolkata", "baseline": "naive", "nan_policy": "omit"},
}


def assert_scored(card):
    found, log = pd.DataFrame(card.to_columns()), LOG[LOG.w > 0]
    assert len(found) == 2 * 3 * 2 * 2
    for row in found.to_dict("records"):
        month = log.t.dt.tz_convert(OPTIONS["tz"]).dt.month == row["period"].month
        cell = log[(log.store == row["store"]) & (log.kind == row["kind"]) & month]
        exact = Exact(cell[["y", row["model"], "w"]].dropna().to_numpy())
        assert (row["n"], row["n_skipped"]) == (exact.n, len(cell) - exact.n)
        assert_close("r2", row["r2"], exact.r2)
        assert_close("mse", row["mse"], exact.mse, exact.mse)
        both = cell.dropna(subset=["y", row["model"], "naive"])
        ours, theirs = (
            Exact(both[["y", name, "w"]].to_numpy()) for name in (row["model"], "naive")
        )
        assert_close("skill", row["skill"], Fraction(1) - ours.sse / theirs.sse)
        assert_close("relative_mae", row["relative_mae"], ours.mae / theirs.mae)
        if "wape" in row:
            wape = ratio(exact.mae * exact.weight, exact.sum(lambda y, p: abs(y)))
            assert_close("wape", row["wape"], wape, wape)
