from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

CHUNK: int
ROWS_PER_THREAD: int

def thread_limit() -> int: ...
def in_threads(
    work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int
) -> list[_Result]: ...
def spans(first: int, end: int, step: int) -> Iterator[tuple[int, int]]: ...
def even_spans(length: int, count: int) -> list[tuple[int, int]]: ...
