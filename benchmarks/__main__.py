"""Runs the benchmarks, and rewrites their tables and chart: python -m benchmarks [SECTION]..."""

import compileall
import re
import subprocess
import sys
from pathlib import Path

from matplotlib.figure import Figure

PAGE = Path(__file__).parents[1] / "docs" / "speed.md"
SECTIONS = {
    "accumulator": "Accumulator",
    "inputs": "Kinds of input, and states",
    "containers": "Windows and groups",
    "files": "Files",
    "distributed": "Tables and engines",
    "least_squares": "Least squares",
    "monitor": "Monitor",
}
HEADER = "| work | streamr2 | peer | its time | ratio | goal |\n|---|--:|---|--:|--:|--:|\n"
# Freeing one large array makes glibc keep its pages, which spares the peers' temporaries
# the page faults that only a fresh process pays.
RUN = "import numpy, benchmarks.{} as section; numpy.ones(4_000_000); section.run()"


def measure(section: str) -> None:
    rows = subprocess.check_output([sys.executable, "-c", RUN.format(section)], encoding="utf-8")
    table = f"## {SECTIONS[section]}\n\n{HEADER}{rows}\n"
    print(table, flush=True)
    page = PAGE.read_text(encoding="utf-8")
    old = rf"## {SECTIONS[section]}\n.*?(?=^## )"
    PAGE.write_text(re.sub(old, lambda _: table, page, flags=re.DOTALL | re.MULTILINE), "utf-8")


def chart() -> None:
    """The races whose goal is to beat a peer twice over or more."""
    pattern = r"^\| (.*?) \| .*? \| (.*?) \| .*? \| ([\d.]+)× \| ([\d.]+)×"
    races = re.findall(pattern, PAGE.read_text(encoding="utf-8"), re.MULTILINE)
    races = [
        (f"{work} · {peer}".replace("`", ""), float(ratio), float(goal))
        for work, peer, ratio, goal in races
    ]
    names, ratios, goals = zip(*(race for race in races if race[2] >= 2), strict=True)
    figure = Figure(figsize=(10, 1 + 0.23 * len(names)), dpi=100, layout="constrained")
    axes, places = figure.subplots(), range(len(names))
    colours = [
        "#0072b2" if ratio >= goal else "#d55e00" for ratio, goal in zip(ratios, goals, strict=True)
    ]
    axes.barh(places, ratios, color=colours)
    axes.plot(goals, places, "k|", markersize=11)
    axes.set_yticks(places, names, fontsize=8)
    axes.set(xscale="log", xlim=(0.5, 40), ylim=(len(names), -1))
    axes.set_xlabel("times as fast as the peer (a tick marks the goal; orange misses it)")
    axes.set_xticks(ticks := [1, 2, 4, 10, 30], [f"{tick}×" for tick in ticks])
    figure.savefig(PAGE.with_suffix(".png"))


# An installed package has its bytecode, as the peers do; a checkout may not.
compileall.compile_dir(PAGE.parents[1] / "streamr2", quiet=1)
for section in sys.argv[1:] or SECTIONS:
    measure(section)
chart()
