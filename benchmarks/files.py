"""`streamr2 score` against scripts, as whole processes."""

import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb

from benchmarks.timing import best_times, duration, figure, report

COMMAND = [sys.executable, "-m", "streamr2"]
SCRIPTS = {
    "pandas, scikit-learn": """
import pandas as pd, sklearn.metrics
columns = {"usecols" if kind == "csv" else "columns": ["y", "p"]}
log = getattr(pd, f"read_{kind}")(path, **columns)
print(sklearn.metrics.r2_score(log.y, log.p))
""",
    "Polars": """
import polars as pl
y, p = pl.col("y"), pl.col("p")
print(getattr(pl, f"scan_{kind}")(path).select(1 - ((y - p) ** 2).mean() / y.var(ddof=0)).collect())
""",
    "DuckDB": """
import duckdb
print(duckdb.sql(f"select sum(y), sum(p) from '{path}'").fetchall())
""",
}
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""


def make_log(folder: str, rows: int, kind: str) -> Path:
    path = Path(folder, f"{rows}.{kind}")
    duckdb.sql(f"""
        set enable_progress_bar = false;
        copy (
            select i as id, 'city ' || i % 50 as city, y, round(y + 8 * random(), 4) as p
            from (select i, round(100 * random(), 4) as y from range({rows}) as t(i))
        ) to '{path}'
    """)
    return path


def running(*command):
    return lambda: subprocess.run(command, check=True, capture_output=True)


def scoring(path: Path) -> list[str]:
    return [*COMMAND, "score", str(path), "--true", "y", "--pred", "p"]


def contenders(path: Path) -> dict:
    prelude = f"path, kind = {str(path)!r}, {path.suffix[1:]!r}"
    scripts = {name: running(sys.executable, "-c", prelude + s) for name, s in SCRIPTS.items()}
    return {"ours": running(*scoring(path)), **scripts}


def run() -> None:
    for kind in ("csv", "parquet"):
        with tempfile.TemporaryDirectory() as folder:
            tiny, small, large = (make_log(folder, rows, kind) for rows in (100, 10**7, 10**8))
            start_up, whole = (best_times(contenders(path)) for path in (tiny, small))
            work = f"`score`, 10M rows of {kind}"
            for peer, goal in (("pandas, scikit-learn", 2), ("Polars", None)):
                report(work, whole["ours"], peer, whole[peer], goal)
            ours, scan = (whole[name] - start_up[name] for name in ("ours", "DuckDB"))
            report(f"{work}, less start-up", ours, "DuckDB's scan", scan, 1 / 1.3)
            peaks = [
                float(running(sys.executable, "-c", PEAK, *scoring(p))().stdout)
                for p in (small, large)
            ]
            figure(
                f"peak memory, 10M and 100M rows of {kind}",
                "{:.0f}, {:.0f} MB".format(*peaks),
                "500 MB",
            )
    example = ["examples/data/water_flow.csv", "--true", "flow", "--pred", "linear"]
    times = best_times(
        {"help": running(*COMMAND, "--help"), "log": running(*COMMAND, "score", *example)}
    )
    figure("`streamr2 --help`", duration(times["help"]), "0.3 s")
    figure("`score`, the example log", duration(times["log"]), "1 s")
