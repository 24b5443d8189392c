"""The saved form, as docs/saved-format.md describes it.

A type lists its fields: JSON values, record arrays, and tuples of other saveable objects. JSON
spells arrays out; pickle packs them. Both carry the same version and pass the same checks.
"""

import json
import os
import zlib
from typing import Any, ClassVar, Self

import numpy as np

from streamr2.accumulators.scalars import NanPolicy
from streamr2.accumulators.states import States, little_endian

FORMAT = "streamr2"
VERSION = 1
Fields = dict[str, Any]


class Saveable:
    """Saving, pickling, copying and the NaN policy, for a type that lists its fields."""

    __slots__ = ()
    _types: ClassVar[dict[str, type["Saveable"]]] = {}
    _saved_as: ClassVar[str]
    _omit: bool

    def __init_subclass__(cls, saved_as: str | None = None) -> None:
        if saved_as:
            cls._saved_as = saved_as
            cls._types[saved_as] = cls

    @property
    def nan_policy(self) -> NanPolicy:
        """What a row with a missing value does: "raise" or "omit"."""
        return "omit" if self._omit else "raise"

    def _fields(self) -> Fields:
        raise NotImplementedError

    @classmethod
    def _restore(cls, fields: Fields) -> Self:
        """Build an instance from untrusted fields, or raise ValueError."""
        raise NotImplementedError

    def to_dict(self) -> Fields:
        """The whole state as strict JSON values, which `from_dict` restores bit for bit."""
        return {name: _spelled_out(value) for name, value in self._document().items()}

    def _document(self) -> Fields:
        fields = {"type": self._saved_as, "nan_policy": self.nan_policy, **self._fields()}
        return {"format": FORMAT, "version": VERSION, **fields, "checksum": _checksum(fields)}

    def __reduce__(self) -> tuple[Any, ...]:
        return from_dict, ({name: _packed(value) for name, value in self._document().items()},)

    def __copy__(self) -> Self:
        return self._restore({"nan_policy": self.nan_policy, **self._fields()})

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()


def _spelled_out(value: Any) -> Any:
    if isinstance(value, tuple):
        return [state.to_dict() for state in value]
    if not isinstance(value, np.ndarray):
        return value
    return {name: value[name].tolist() for name in value.dtype.names or ()}


def _packed(value: Any) -> Any:
    return _stored(value).tobytes() if isinstance(value, np.ndarray) else value


def _stored(records: States) -> States:
    return records.astype(little_endian(records.dtype), copy=False)


def _checksum(fields: Fields) -> str:
    crc = 0
    for name in sorted(fields):
        value = fields[name]
        if isinstance(value, tuple):
            value = [state._document()["checksum"] for state in value]
        is_array = isinstance(value, np.ndarray)
        data: Any = _stored(value) if is_array else json.dumps(value).encode()
        crc = zlib.crc32(data, crc)
    return f"{crc:08x}"


def from_dict(saved: Fields) -> Any:
    """Restore what `to_dict` gave. A damaged, impossible or newer state raises ValueError."""
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise ValueError(f'not a saved streamr2 state: it has no "format": "{FORMAT}"')
    version, name = saved.get("version"), saved.get("type")
    if type(version) is not int or version < 1:
        raise ValueError(f"the saved state is damaged: its version is {version!r:.40}")
    if version > VERSION:
        raise ValueError(
            f"the state was saved in format version {version}, and this release reads up to "
            f"version {VERSION}; upgrade streamr2"
        )
    if not isinstance(name, str) or name not in Saveable._types:
        raise ValueError(f"the saved type {name!r:.40} is unknown; a newer streamr2 may read it")
    try:
        restored = Saveable._types[name]._restore(saved)
        document = restored._document()
        if unknown := saved.keys() - document.keys():
            raise ValueError(f"it has an unknown field {unknown.pop()!r:.40}")
        if saved["checksum"] != document["checksum"]:
            raise ValueError("its contents do not match its checksum")
    except KeyError as error:
        raise ValueError(f"the saved {name} is damaged: it has no field {error}") from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        inner = str(error).startswith("the saved")  # an object inside it has said so already
        raise ValueError(error if inner else f"the saved {name} is damaged: {error}") from None
    return restored


def read_nested(saved: Any, count: int) -> list[Any]:
    """The objects in a field. Pickle has restored its own already."""
    if not isinstance(saved, list | tuple) or len(saved) != count:
        raise ValueError(f"it does not hold {count} states")
    return [item if isinstance(item, Saveable) else from_dict(item) for item in saved]


# Pickles name this function by its public path, so that they outlive changes of layout.
from_dict.__module__ = "streamr2"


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
        content = file.read()
    try:
        saved = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{os.fspath(path)} is damaged, or is not JSON: {error}") from None
    try:
        return from_dict(saved)
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None
