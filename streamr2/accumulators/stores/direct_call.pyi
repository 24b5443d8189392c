from typing import TypeVar

_T = TypeVar("_T")

def direct_update(cls: type[_T]) -> type[_T]: ...
