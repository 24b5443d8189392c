"""Finds named features in a row or a batch. Whatever carries their names goes by them."""

from collections.abc import Iterable, Mapping
from typing import Any

from streamr2.inputs.columns import as_column
from streamr2.inputs.keys import Key, as_key
from streamr2.inputs.libraries import adapter_for
from streamr2.inputs.matrices import as_columns, as_vector, only_row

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
    if _is_table(x):
        if len(x) != 1:
            raise ValueError(f"x has {len(x)} rows, not one; update_many takes batches")
        return [column[0] for column in feature_columns(x, names)]
    x = only_row(x)
    if held := _headings_to_follow(x, names, "x"):
        return list(map(dict(zip(held, x, strict=True)).get, names))
    return as_vector(x, "x")


def _is_table(values: Any) -> bool:
    """Whether it gives its columns by name. xarray has an attribute for any dimension."""
    return hasattr(values, "columns") and not hasattr(type(values), "dims")


def _headings_to_follow(values: Any, names: Names, argument: str) -> list[Any] | None:
    """The labels of a row's values or an array's columns, if they name any of the features."""
    held = adapter_for(values).headings(values)
    if held is None or not set(held).isdisjoint(names):
        return held
    if str in set(map(type, held)) & set(map(type, names)):
        raise ValueError(f"{argument} names none of the features; its names are {held!r:.300}")
    return None


def _has_names(row: Any) -> bool:
    return isinstance(row, Mapping) or adapter_for(row).headings(row) is not None


def _check_held(held: list[Any], names: Names) -> None:
    if absent := set(names).difference(held):
        first = min(absent, key=names.index)
        raise ValueError(f"X has no column {first!r}; its columns are {held!r:.300}")


def features_and_sources(X: Any, names: Names) -> tuple[Any, dict[str, Any]]:
    """The features' columns; and what they were read from, which may carry the rows' labels."""
    if not isinstance(X, Mapping):
        return feature_columns(X, names), {"X": X}
    _check_held(list(X), names)
    sources = {in_words(name): X[name] for name in names}
    return [as_column(values, name) for name, values in sources.items()], sources


def feature_columns(X: Any, names: Names) -> Any:
    """A column for each name, as `as_columns` gives them."""
    if _is_table(X):
        held = adapter_for(X).names(X) or list(X.columns)
        _check_held(held, names)
        if held != list(names):
            return [as_column(X[name], in_words(name)) for name in names]
    elif getattr(X, "ndim", 1) == 2 and (headings := _headings_to_follow(X, names, "X")):
        _check_held(headings, names)
        if twice := [name for name in names if headings.count(name) > 1]:
            raise ValueError(f"X has several columns {twice[0]!r}; keep one of them")
        X = X[:, list(map(headings.index, names))]
    elif isinstance(X, Iterable) and not hasattr(X, "shape") and not isinstance(X, str):
        X = X if isinstance(X, list | tuple) else list(X)
        if any(map(_has_names, dict(zip(map(type, X), X, strict=True)).values())):
            X = [feature_row(row, names) for row in X]
    columns = as_columns(X, "X")
    if not len(X):
        return [[] for _ in names]
    if len(columns) != len(names):
        raise ValueError(f"X has {len(columns)} columns for {len(names)} features")
    if type(columns) is list:
        return list(map(as_column, columns, map(in_words, names), strict=True))
    return columns
