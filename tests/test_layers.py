"""Imports inside the package point only downward, and each library has its own places."""

import ast
import sys
from pathlib import Path

import pytest

import streamr2

PACKAGE = Path(streamr2.__file__).parent
LAYERS = [
    ["kernel"],
    ["accumulators"],
    ["statistics"],
    ["integrations", "river", "prometheus"],
    ["__init__"],
    ["cli", "plot", "__main__"],
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
LIBRARIES = {
    "kernel": {"cython"},
    "accumulators": {"cython", "numpy"},
    "statistics": {"numpy"},
    "integrations": {"numpy"},
    "integrations/files": {"numpy", "duckdb"},
    "integrations/tables": {"narwhals", "pyarrow"},
    "integrations/spark": {"pyarrow"},
    "river": {"river"},
    "prometheus": {"prometheus_client"},
    "__init__": set(),
    "__main__": set(),
    "cli": {"numpy", "matplotlib", "prometheus_client", "rich", "typer"},
    "plot": {"numpy", "matplotlib"},
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in (
                [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
            ):
                yield name.replace("cython.cimports.streamr2", "streamr2").split(".")


@pytest.mark.parametrize("layer", RANK)
def test_imports_point_downward(layer):
    files = [*PACKAGE.glob(f"{layer}/**/*.py"), *PACKAGE.glob(f"{layer}.py")]
    assert files
    for path in files:
        place = "/".join(path.relative_to(PACKAGE).with_suffix("").parts[:2])
        for top, *rest in imports(path):
            if top == "streamr2":
                assert RANK[rest[0] if rest else "__init__"] <= RANK[layer], (
                    f"{path} imports {rest}"
                )
            elif top not in sys.stdlib_module_names:
                assert top in LIBRARIES.get(place, LIBRARIES[layer]), f"{path} imports {top}"


def test_every_module_has_a_layer():
    assert {
        path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")
    } == set(RANK)
