"""Prints the benchmarks' tables: python -m benchmarks [SECTION]...

A run of them all also rewrites the headline races and the chart in docs/speed.md.
"""

import compileall
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

PAGE = Path(__file__).parents[1] / "docs" / "speed.md"
SECTIONS = {
    "accumulator": "Accumulator",
    "rows": "Every type, by row",
    "batches": "Every type, by batch",
    "states": "Reading, merging, saving and growth",
    "containers": "Windows and groups",
    "errors": "Errors, and river's loops",
    "online": "Curves and PyTorch",
    "files": "Files",
    "distributed": "Tables and engines",
    "scorecards": "Scorecards",
    "least_squares": "Least squares",
    "monitor": "Monitor",
}
HEADER = "| work | streamr2 | peer | its time | ratio | goal |\n|---|--:|---|--:|--:|--:|\n"
HEADLINES = re.compile(
    r"^\| (?:`update`(?:, read `r2`)?|`update_many`, (?:30|2,000|100,000|10?,000,000) rows"
    r"|`Rolling\(1,000\)`.*?|.* integer keys|`Timeline.update_many`.* sorted rows"
    r"|`river.R2`.*?|`Errors`, 300,000.*?"
    r"|`curve`, 2M rows, (?:window 1,000|cumulative)|`streamr2 score`, 10M rows of \w+"
    r"|Dask, 20M rows from Parquet|`evaluate`, 4M.*?|Spark, 8M rows.*?|`LeastSquares`, 1M.*?"
    r"|`predict` and `label`.*?|a `buffered` call.*?) \|.*\n",
    re.MULTILINE,
)
PEERS = re.compile(
    "river|NumPy|Polars|pandas|scikit|torch|stats|DuckDB$|MLlib|its column|`groupBy`"
    "|SQLite|PostgreSQL|`COPY`"
)
OTHER = "other races"
KINDS = {
    "one row of": ("one row", "#009e73", -0.27),
    "77 rows": ("77 rows", "#e69f00", -0.09),
    "7,777 rows": ("7,777 rows", "#cc79a7", 0.09),
    "777,777 rows": ("777,777 rows", "#0072b2", 0.27),
    OTHER: (OTHER, "#444444", 0),
}
# Freeing one large array makes glibc keep its pages, which spares the peers' temporaries
# the page faults that only a fresh process pays.
RUN = "import numpy, benchmarks.{} as section; numpy.ones(4_000_000); section.run()"


def measure(section: str) -> str:
    rows = subprocess.check_output([sys.executable, "-c", RUN.format(section)], encoding="utf-8")
    body = rows if rows.startswith("\n") else f"\n{HEADER}{rows}"  # a grid has its own header
    table = f"## {SECTIONS[section]}\n{body}\n"
    print(table, flush=True)
    return table


def ratios(sections: list[str]) -> Iterator[tuple[str, str, float]]:
    """Each race against another library: its line in the chart, its kind and its ratio."""
    for section in sections:
        title, *tables = section.removeprefix("## ").strip().split("\n\n")
        for table in tables:
            head, _, *rows = (re.split(r" *\| *", row)[1:-1] for row in table.strip().splitlines())
            for row in rows:
                if head[1].startswith("`"):
                    for kind, cell in zip(head[1:], row[1:], strict=True):
                        yield f"{kind.strip('`')}, every input", head[0], float(cell.strip("*"))
                elif "pandas" in head[0]:
                    yield from ((title, OTHER, float(cell.strip("*"))) for cell in row[1:])
                elif head[2] == "peer" and PEERS.match(row[2]):
                    yield title, OTHER, float(row[4].strip("×"))


def chart(sections: list[str]) -> None:
    lines, kinds, values = map(np.array, zip(*ratios(sections), strict=True))
    names = list(dict.fromkeys(lines))
    figure = Figure(figsize=(9, 1.3 + 0.36 * len(names)), dpi=100, layout="constrained")
    axes = figure.subplots()
    axes.axvspan(0.15, 1, color="#f2f2f2")
    axes.axvline(1, color="black", linewidth=0.8)
    for kind, (label, colour, shift) in KINDS.items():
        places = [names.index(line) + shift for line in lines[kinds == kind]]
        axes.scatter(values[kinds == kind], places, 22, colour, alpha=0.7, lw=0, label=label)
    axes.set_yticks(range(len(names)), names)
    axes.set(xscale="log", xlim=(0.15, 170), ylim=(len(names) - 0.4, -0.6))
    axes.set_xticks(ticks := [0.2, 0.5, 1, 2, 5, 10, 20, 50, 100], [f"{tick}×" for tick in ticks])
    axes.set_xlabel("times as fast as the peer; each dot is a race, and in the grey we lose")
    axes.grid(axis="y", color="#dddddd")
    axes.set_axisbelow(True)
    figure.legend(loc="outside upper center", ncols=len(KINDS), frameon=False)
    figure.savefig(PAGE.with_suffix(".png"))


def rewrite_headlines(sections: list[str]) -> None:
    before, _, after = PAGE.read_text(encoding="utf-8").partition(HEADER)
    rows = "".join(HEADLINES.findall("".join(sections)))
    PAGE.write_text(before + HEADER + rows + re.sub(r"\A(\|.*\n)*", "", after), encoding="utf-8")


# An installed package has its bytecode, as the peers do; a checkout may not.
compileall.compile_dir(PAGE.parents[1] / "streamr2", quiet=1)
measured = [measure(section) for section in sys.argv[1:] or SECTIONS]
if not sys.argv[1:]:
    chart(measured)
    rewrite_headlines(measured)
