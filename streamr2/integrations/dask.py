"""Dask: a task reduces each partition to a state, and further tasks merge them in a tree."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from streamr2.accumulators.accumulator import Accumulator, merge
from streamr2.accumulators.columns import as_column, as_floats, check_length
from streamr2.accumulators.scalars import NanPolicy
from streamr2.integrations.tables import Job

dask: Any = import_module("dask")
FAN_IN = 16


def score_frame(frame: Any, job: Job) -> Any:
    return _reduce(partial(_score_partition, job), [frame[job.names(frame.columns)].to_delayed()])


def score_arrays(y_true: Any, y_pred: Any, weight: Any, nan_policy: NanPolicy) -> Accumulator:
    named = {"y_true": y_true, "y_pred": y_pred} | ({} if weight is None else {"weight": weight})
    vectors = {name: _vector(values, name) for name, values in named.items()}
    for name, vector in vectors.items():
        check_length(vector, name, len(vectors["y_true"]))
    chunks = max((vector.chunks for vector in vectors.values()), key=lambda cuts: len(cuts[0]))
    blocks = [vector.rechunk(chunks).to_delayed() for vector in vectors.values()]
    return _reduce(partial(_score_blocks, nan_policy), blocks)  # type: ignore[no-any-return]


def _vector(values: Any, name: str) -> Any:
    array = values.to_dask_array() if hasattr(values, "to_dask_array") else values
    if not hasattr(type(array), "to_delayed"):
        array = as_floats(as_column(array, name), name, 0)
    array = import_module("dask.array").asanyarray(array)
    if any(size != size for size in array.shape):  # unknown, as after a filter
        array = array.copy().compute_chunk_sizes()
    if not array.ndim or array.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} has shape {array.shape}; it must be (n,) or (n, 1)")
    return array if array.ndim == 1 else array[:, 0]


def _score_partition(job: Job, frame: Any) -> Any:
    return job.score([frame])


def _score_blocks(nan_policy: NanPolicy, *blocks: Any) -> Accumulator:
    accumulator = Accumulator(nan_policy=nan_policy)
    accumulator.update_many(*blocks)
    return accumulator


def _numbered(score: Callable[..., Any], number: int, *pieces: Any) -> Any:
    try:
        return score(*pieces)
    except ValueError as error:
        raise ValueError(f"partition {number}: {error}") from None


def _reduce(score: Callable[..., Any], columns: list[Any]) -> Any:
    # The tree is fixed and its tasks are pure, so a retry gives the same bits.
    leaf, branch = dask.delayed(partial(_numbered, score), pure=False), dask.delayed(merge)
    states = [leaf(number, *pieces) for number, pieces in enumerate(zip(*columns, strict=True))]
    while len(states) > 1:
        states = [branch(states[i : i + FAN_IN]) for i in range(0, len(states), FAN_IN)]
    return states[0].compute()
