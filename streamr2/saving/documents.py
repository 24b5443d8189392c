"""From a state to its saved document and back, as docs/saved-format.md describes it."""

import zlib
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

from streamr2.saving.fields import Objects
from streamr2.saving.layouts import LAYOUTS, PLAIN, UPGRADES, Fields, Layout

FORMAT = "streamr2"
ENVELOPE = {"format", "version", "type", "nan_policy", "checksum"}

_types: dict[str, type[Saveable]] = {}
# 0.1.0's pickles hold inner objects, not their documents, and pickle restores those first.
_checksums_as_loaded: WeakKeyDictionary[Saveable, str] = WeakKeyDictionary()


class DamagedError(ValueError):
    """A saved state that names its own type, so that the state around it need not."""


class Saveable:
    """Saving, pickling and copying.

    A type's `__getstate__` gives `nan_policy` and the fields of its newest layout. Its
    `__setstate__` takes them, untrusted, and raises ValueError if they make no sense together.
    """

    __slots__ = ()
    _saved_as: ClassVar[str]

    def __init_subclass__(cls, saved_as: str | None = None) -> None:
        if saved_as:
            cls._saved_as = saved_as
            _types[saved_as] = cls

    def __getstate__(self) -> Fields:
        raise NotImplementedError

    def __setstate__(self, fields: Fields) -> None:
        raise NotImplementedError

    def to_dict(self) -> Fields:
        """The whole state as strict JSON values, which `from_dict` restores bit for bit."""
        return document_of(self, packed=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_dict, (document_of(self, packed=True),)

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()


def document_of(state: Saveable, packed: bool) -> Fields:
    """In the oldest layout that holds it all, so that hosts yet to upgrade can read it."""
    name, fields = state._saved_as, state.__getstate__()
    needed = {field for field, value in fields.items() if value is not None} - ENVELOPE
    version, layout = next(item for item in LAYOUTS[name].items() if needed <= item[1].keys())
    stored = {"type": name, "nan_policy": fields["nan_policy"]}
    document = {"format": FORMAT, "version": version, **stored}
    for field, kind in layout.items():
        if isinstance(kind, Objects):
            stored[field] = [document_of(inner, packed) for inner in fields[field] or ()]
        else:
            stored[field] = kind.store(fields[field])
        document[field] = kind.write(stored[field], packed)
    document["checksum"] = _checksum(stored, layout)
    return document


def _checksum(stored: Fields, layout: Layout) -> str:
    crc = 0
    for field in sorted(stored):
        crc = zlib.crc32(layout.get(field, PLAIN).digest(stored[field]), crc)
    return f"{crc:08x}"


def from_dict(saved: Fields) -> Any:
    """Restore what `to_dict` gave. A damaged, impossible or newer state raises ValueError."""
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise ValueError(f'not a saved streamr2 state: it has no "format": "{FORMAT}"')
    version, name = saved.get("version"), saved.get("type")
    if type(version) is not int or version < 1:
        raise ValueError(f"the saved state is damaged: its version is {version!r:.40}")
    if not isinstance(name, str) or name not in _types:
        raise ValueError(f"the saved type {name!r:.40} is unknown; a newer streamr2 may read it")
    if version > max(LAYOUTS[name]):
        raise ValueError(
            f"the {name} was saved in format version {version}, and this release reads up to "
            f"version {max(LAYOUTS[name])}; upgrade streamr2"
        )
    try:
        return _restored(saved, name, version)
    except DamagedError:
        raise
    except KeyError as error:
        raise DamagedError(f"the saved {name} is damaged: it has no field {error}") from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise DamagedError(f"the saved {name} is damaged: {error}") from None


def _restored(saved: Fields, name: str, version: int) -> Saveable:
    """Check the document as it came, by the layout of its own version; then upgrade it."""
    layout = LAYOUTS[name][version]
    if unknown := saved.keys() - layout.keys() - ENVELOPE:
        raise ValueError(f"it has an unknown field {unknown.pop()!r:.40}")
    fields = {"nan_policy": saved["nan_policy"]}
    stored = {"type": name, **fields}
    for field, kind in layout.items():
        if isinstance(kind, Objects):
            fields[field], stored[field] = _inner_objects(saved[field])
        else:
            stored[field] = kind.read(saved[field])
            fields[field] = kind.restore(stored[field])
    intact = saved["checksum"] == _checksum(stored, layout)
    for step in range(version, max(LAYOUTS[name])):
        fields = UPGRADES[name, step](fields)
    state = _types[name].__new__(_types[name])
    state.__setstate__(fields)
    if not intact:  # last, since the other checks say more
        raise ValueError("its contents do not match its checksum")
    _checksums_as_loaded[state] = saved["checksum"]
    return state


def _inner_objects(saved: Any) -> tuple[list[Saveable], list[Fields]]:
    if not isinstance(saved, list | tuple):
        raise ValueError("it does not hold a list of states")
    objects = [item if isinstance(item, Saveable) else from_dict(item) for item in saved]
    return objects, [{"checksum": _checksums_as_loaded.get(inner)} for inner in objects]
