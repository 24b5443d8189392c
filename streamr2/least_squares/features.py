"""Finds named features in a row or a batch. Whatever carries their names goes by them."""

from collections.abc import Iterable, Mapping
from typing import Any

from streamr2.inputs.columns import as_column
from streamr2.inputs.keys import Key, as_key
from streamr2.inputs.libraries import adapter_for
from streamr2.inputs.matrices import as_columns, as_vector

Names = tuple[Key, ...]


def as_names(features: Iterable[object]) -> Names:
    if isinstance(features, str | set) or not isinstance(features, Iterable):
        raise TypeError(f"expected a list of feature names, not {features!r}")
    names = tuple(as_key(name, "a feature's name") for name in features)
    if len(set(names)) < len(names):
        raise ValueError(f"a feature is named twice in {names!r:.300}")
    return names


def in_words(name: Key) -> str:
    return f"feature {name!r}"


def feature_row(x: Any, names: Names) -> list[Any]:
    if isinstance(x, Mapping):
        return list(map(x.get, names))
    if hasattr(x, "columns"):
        if len(x) != 1:
            raise ValueError(f"x has {len(x)} rows, not one; update_many takes batches")
        return [column[0] for column in feature_columns(x, names)]
    if _has_names(x):
        named = dict(zip(adapter_for(x).names(x) or (), x, strict=True))
        if not named.keys().isdisjoint(names):
            return list(map(named.get, names))
        if str in set(map(type, named)) & set(map(type, names)):
            raise ValueError(f"x names none of the features; its names are {list(named)!r:.300}")
    return as_vector(x, "x")


def _has_names(row: Any) -> bool:
    return isinstance(row, Mapping) or adapter_for(row).names(row) is not None


def feature_columns(X: Any, names: Names) -> Any:
    """A column for each name, as `as_columns` gives them."""
    if isinstance(X, Mapping) or hasattr(X, "columns"):
        held = list(X) if isinstance(X, Mapping) else adapter_for(X).names(X) or list(X.columns)
        if absent := set(names).difference(held):
            first = min(absent, key=names.index)
            raise ValueError(f"X has no column {first!r}; its columns are {held!r:.300}")
        if isinstance(X, Mapping) or held != list(names):
            return [as_column(X[name], in_words(name)) for name in names]
    elif isinstance(X, Iterable) and not hasattr(X, "shape") and not isinstance(X, str):
        X = X if isinstance(X, list | tuple) else list(X)
        if any(map(_has_names, dict(zip(map(type, X), X, strict=True)).values())):
            X = [feature_row(row, names) for row in X]
    columns = as_columns(X, "X")
    if not len(X):
        return [[] for _ in names]
    if len(columns) != len(names):
        raise ValueError(f"X has {len(columns)} columns for {len(names)} features")
    return list(map(as_column, columns, map(in_words, names))) if type(columns) is list else columns
