"""Says which extra to install when an optional library is absent."""

from importlib.util import find_spec


def require(extra: str, *libraries: str) -> None:
    missing = [name for name in libraries if find_spec(name) is None]
    if missing:
        raise ModuleNotFoundError(
            f"this needs streamr2's `{extra}` extra, for {', '.join(missing)}; "
            f'in a clone of streamr2, run: pip install ".[{extra}]"',
            name=missing[0],
        )
