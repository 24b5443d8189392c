"""`streamr2 score` against scripts, as whole processes."""

import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb

from benchmarks.timing import best_times, duration, figure, grid, ratio, report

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


VARIED = """
set enable_progress_bar = false;
create table log as select
    'city ' || i % 47 as city, 'user ' || hash(i) % 77777 as usr,
    timestamp '2024-01-01' + to_seconds(3 * i) as time, y, round(y + 8 * random(), 3) as p
    from (select i, round(100 * random(), 3) as y from range({rows}) as t(i));
copy log to '{folder}/log.csv';
copy log to '{folder}/log.csv.gz';
copy log to '{folder}/log.jsonl' (format json);
copy (select *, rowid % 777 as part from log)
    to '{folder}/parts' (format parquet, partition_by part);
copy (select * replace (if(rowid % 50 = 7, -999, y) as y) from log) to '{folder}/gaps.csv';
copy (
    select strftime(time, '%d.%m.%Y %H:%M') as time,
    replace(columns('^[yp]$')::varchar, '.', ',') as '\\0' from log
) to '{folder}/german.csv' (delimiter ';');
"""
PANDAS = """
import os, pandas as pd
os.chdir({folder!r})
def csv(name, *more, **options):
    return pd.read_csv(name, usecols=["y", "p", *more], **options)
log = {reading}
log["e"] = (log.y - log.p) ** 2
parts = {parts}
r2 = 1 - parts.e.mean() / parts.y.var(ddof=0)
print(r2 if parts is log else r2.to_csv())
"""
DAILY = ["--time", "time", "--every", "1d", "--format", "csv"]
BY_DAY = "log.groupby(pd.to_datetime(log.time, {}).dt.floor('D'))"
GERMAN = "csv('german.csv', {} sep=';', decimal=',')"
# The work; our file and options; how pandas reads it, and groups it.
JOBS = {
    "CSV": (["log.csv"], "csv('log.csv')", "log"),
    "gzipped CSV": (["log.csv.gz"], "csv('log.csv.gz')", "log"),
    "JSON Lines": (["log.jsonl"], "pd.read_json('log.jsonl', lines=True, engine='pyarrow')", "log"),
    "`--missing`": (["gaps.csv", "--missing=-999"], "csv('gaps.csv', na_values=-999)", "log"),
    "decimal commas": (["german.csv"], GERMAN.format(""), "log"),
    "ISO times by day": (["log.csv", *DAILY], "csv('log.csv', 'time')", BY_DAY.format("")),
    "`31.01.2024` by day": (
        ["german.csv", *DAILY, "--date-order", "dmy"],
        GERMAN.format("'time',"),
        BY_DAY.format("dayfirst=True"),
    ),
    "47 groups": (["log.csv", "--by", "city"], "csv('log.csv', 'city')", "log.groupby('city')"),
    "up to 77,777 groups, as CSV": (
        ["log.csv", "--by", "usr", "--format", "csv"],
        "csv('log.csv', 'usr')",
        "log.groupby('usr')",
    ),
    "777 Parquet files": (["parts"], "pd.read_parquet('parts', columns=['y', 'p'])", "log"),
}


def varied(rows: int) -> dict[str, float]:
    ratios = {}
    with tempfile.TemporaryDirectory() as folder:
        duckdb.connect().sql(VARIED.format(rows=rows, folder=folder))
        for job, ((name, *options), reading, parts) in JOBS.items():
            script = PANDAS.format(folder=folder, reading=reading, parts=parts)
            ours = running(*scoring(Path(folder, name)), *options)
            ratios[job] = ratio(ours, [running(sys.executable, "-c", script)])
    return ratios


def run() -> None:
    for kind in ("csv", "parquet"):
        with tempfile.TemporaryDirectory() as folder:
            tiny, small, large = (make_log(folder, rows, kind) for rows in (100, 10**7, 10**8))
            start_up, whole = (best_times(contenders(path)) for path in (tiny, small))
            work = f"`streamr2 score`, 10M rows of {kind}"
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
    example = ["examples/data/flights.csv", "--true", "minutes", "--pred", "recent"]
    times = best_times(
        {"help": running(*COMMAND, "--help"), "log": running(*COMMAND, "score", *example)}
    )
    figure("`streamr2 --help`", duration(times["help"]), "0.3 s")
    figure("`streamr2 score`, the example log", duration(times["log"]), "1 s")
    sizes = {f"{rows:,} rows": varied(rows) for rows in (7777, 7_777_777)}
    grid("`score` against pandas", {job: {n: sizes[n][job] for n in sizes} for job in JOBS})
