"""Imports point only downward and make no circle; libraries and private names stay in place."""

import ast
import graphlib
import sys
from pathlib import Path

import pytest

import streamr2

PACKAGE = Path(streamr2.__file__).parent
LAYERS = [
    ["kernel"],
    ["inputs"],
    ["saving"],
    ["files"],
    ["accumulators"],
    ["least_squares"],
    ["statistics"],
    ["evaluation"],
    ["monitor"],
    ["river", "torch", "plot", "prometheus"],
    ["reports"],
    ["__init__"],
    ["cli"],
    ["__main__"],
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
# NumPy and Cython may stand anywhere.
PLACES = {
    "jinja2": ["reports/web"],
    "isal": ["files"],
    "python_calamine": ["files/workbook_process"],
    "matplotlib": ["reports", "evaluation/scorecard", "monitor/reader", "plot"],
    "pandas": ["inputs/libraries/pandas"],
    "polars": ["inputs/libraries/polars"],
    "prometheus_client": ["prometheus", "reports/web"],
    "psycopg": ["monitor/store/databases/postgresql"],
    "pyarrow": [
        "inputs/libraries/arrow",
        "evaluation/engines",
        "files",
        "cli/record",
        "reports/records",
    ],
    "rich": ["reports", "evaluation/progress"],
    "river": ["river"],
    "torch": ["torch"],
    "torchmetrics": ["torch"],
    "typer": ["cli"],
}
NAMED_TUPLE_METHODS = {"_asdict", "_fields", "_field_defaults", "_replace", "_make"}
MODULES = {
    path.relative_to(PACKAGE).with_suffix("").as_posix(): ast.parse(path.read_text("utf-8"))
    for path in sorted(PACKAGE.rglob("*.py"))
}
every_folder = pytest.mark.parametrize("folder", RANK)


def folder_of(module):
    return module.partition("/")[0]


def imported(tree):
    """Each dotted name that is imported, at any depth."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                yield (start + alias.name).replace("cython.cimports.streamr2", "streamr2")


def own_imports(module):
    for name in imported(MODULES[module]):
        top, *parts = name.split(".")
        if top == "streamr2":
            paths = (
                "/".join(parts[:end] + tail)
                for end in range(len(parts), -1, -1)
                for tail in ([], ["__init__"])
            )
            yield next(path for path in paths if path in MODULES)


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in NAMED_TUPLE_METHODS


def private_names(folder):
    """The attributes and methods that the folder's code defines or uses."""
    for module, tree in MODULES.items():
        for node in ast.walk(tree) if folder_of(module) == folder else ():
            if isinstance(node, ast.Attribute) and is_private(node.attr):
                on_self = isinstance(node.value, ast.Name) and node.value.id in ("self", "cls")
                yield (
                    node.attr,
                    "defined" if on_self and isinstance(node.ctx, ast.Store) else "used",
                )
            elif isinstance(node, ast.ClassDef):
                for member in node.body:
                    for named in getattr(member, "targets", [getattr(member, "target", member)]):
                        yield getattr(named, "name", getattr(named, "id", "")), "defined"


def test_every_module_has_a_layer():
    assert set(map(folder_of, MODULES)) == set(RANK)


@every_folder
def test_imports_point_downward(folder):
    for module in (module for module in MODULES if folder_of(module) == folder):
        for other in own_imports(module):
            assert folder_of(other) == folder or RANK[folder_of(other)] < RANK[folder], (
                module,
                other,
            )


def test_imports_make_no_circle():
    graph = {module: set(own_imports(module)) for module in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_the_store_knows_no_verdicts_and_the_verdicts_no_database():
    plain_data = {f"monitor/store/{name}" for name in ("cells", "history", "schema", "segments")}
    for module in MODULES:
        others = set(own_imports(module))
        if module.startswith("monitor/store"):
            assert not any(other.startswith("monitor/verdicts") for other in others), module
        if module.startswith("monitor/verdicts"):
            assert {other for other in others if other.startswith("monitor/store")} <= plain_data


def test_each_library_stays_in_its_places():
    for module, tree in MODULES.items():
        libraries = {name.partition(".")[0] for name in imported(tree)}
        for library in libraries - sys.stdlib_module_names - {"streamr2", "numpy", "cython"}:
            assert module.startswith(tuple(PLACES[library])), (module, library)


@every_folder
def test_no_private_name_is_used_outside_its_folder(folder):
    names = list(private_names(folder))
    used = {name for name, how in names if how == "used"} - {"_exit"}  # the one in os
    declared = "".join(path.read_text("utf-8") for path in PACKAGE.glob(f"{folder}/**/*.pxd"))
    assert {
        name for name in used if (name, "defined") not in names and name not in declared
    } == set()
    for module, tree in MODULES.items():
        if folder_of(module) == folder:
            assert [name for name in imported(tree) if is_private(name.rpartition(".")[2])] == []


def test_tests_mirror_the_folders():
    folders = {path.parent.name for path in PACKAGE.glob("*/__init__.py")} - {"torch"}
    assert {
        path.relative_to(Path(__file__).parent).parts[0]
        for path in Path(__file__).parent.glob("*/**/test_*.py")
    } == folders


def test_compiled_modules_keep_to_what_cython_gets_right():
    sources = [stub.with_suffix(".py") for stub in PACKAGE.rglob("*.pyi")]
    assert sources
    for source in sources:
        tree = ast.parse(source.read_text("utf-8"), source, feature_version=(3, 11))
        # If memory runs out in a list comprehension, Cython 3.3 frees the item twice.
        assert not any(isinstance(node, ast.ListComp) for node in ast.walk(tree)), source
