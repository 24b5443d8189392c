"""One adapter for each library that users' columns come from, loaded when its first one does."""

from functools import lru_cache
from importlib import import_module

from streamr2.inputs.libraries.adapter import Adapter

# By the package that a class, or one of its bases, is defined in.
MODULES = {
    "pandas": "pandas",
    "polars": "polars",
    "pyarrow": "arrow",
    "torch": "torch",
    "dask": "dask",
    "xarray": "xarray",
    "numpy.ma": "masked",
    "pyspark": "queries",
    "_duckdb": "queries",
    "duckdb": "queries",
}


def adapter_for(value: object) -> Adapter:
    return _adapter(type(value))  # type: ignore[arg-type]


@lru_cache(maxsize=1024)
def _adapter(kind: type) -> Adapter:
    library = library_of(kind)
    return import_module(f"{__name__}.{MODULES[library]}").ADAPTER if library else Adapter()


def library_of(kind: type) -> str:
    """Recognises another library's type without importing that library. "" for any other."""
    if issubclass(kind, tuple):  # a row, whichever library made its class
        return ""
    homes = (f"{base.__module__}." for base in kind.__mro__)
    return next((name for home in homes for name in MODULES if home.startswith(f"{name}.")), "")
