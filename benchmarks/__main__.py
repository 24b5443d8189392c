"""Runs the benchmarks and prints them as Markdown: python -m benchmarks [SECTION]..."""

import sys
from importlib import import_module

import numpy as np

SECTIONS = ["accumulator", "containers", "files", "distributed", "least_squares", "monitor"]

# Freeing one large array makes glibc keep its pages, which spares the peers' temporaries
# the page faults that only a fresh process pays.
np.ones(4_000_000)

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        print(f"\n### {section}\n\n| work | streamr2 | peer | its time | ratio | goal |")
        print("|---|--:|---|--:|--:|--:|")
        import_module(f"benchmarks.{section}").run()
