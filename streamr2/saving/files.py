"""Saved states on disk."""

import json
import os
from typing import Any

from streamr2.saving.documents import Saveable, from_dict

SQLITE_MAGIC = b"SQLite format 3\0"
IS_A_DATABASE = (
    "is an SQLite database; if it is a monitor's, open it with `streamr2 status` or Monitor"
)


def save(state: Saveable, path: str | os.PathLike[str]) -> None:
    """Write `state` as JSON. The file at `path` is replaced whole or left as it was."""
    if not isinstance(state, Saveable):
        hint = (
            "save its .accumulator" if hasattr(state, "accumulator") else "call save(state, path)"
        )
        raise TypeError(f"cannot save a {type(state).__name__}; {hint}")
    text = json.dumps(state.to_dict(), allow_nan=False) + "\n"
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.path.isfile(target):
        raise OSError(f"cannot save to {os.fspath(path)}: it is not a regular file")
    draft = os.path.join(os.path.dirname(target), f".streamr2-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "x", encoding="utf-8") as file:
            if os.path.exists(target):
                os.chmod(draft, os.stat(target).st_mode)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if os.path.exists(draft):
            os.remove(draft)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. A damaged, impossible or newer state raises ValueError."""
    with open(path, "rb") as file:
        if (start := file.read(len(SQLITE_MAGIC))) == SQLITE_MAGIC:
            raise ValueError(f"{os.fspath(path)} {IS_A_DATABASE}")
        content = start + file.read()
    try:
        saved = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{os.fspath(path)} is damaged, or is not JSON: {error}") from None
    try:
        return from_dict(saved)
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None
