"""How each kind of table is read. A module here is loaded when its first table comes."""

import os
from importlib import import_module
from types import ModuleType

from streamr2.inputs.extras import require
from streamr2.inputs.libraries import library_of

OWN_ENGINE = {"dask": "dask", "pyspark": "spark", "duckdb": "duckdb", "_duckdb": "duckdb"}


def engine_for(table: object) -> ModuleType:
    """A module whose `score_table(table, job)` reads it."""
    parts = table if isinstance(table, list | tuple) and table else [table]
    if all(isinstance(part, str | os.PathLike) for part in parts):
        require("tables", "pyarrow")
        return import_module(f"{__name__}.paths")
    return import_module(f"{__name__}.{OWN_ENGINE.get(library_of(type(table)), 'frames')}")
