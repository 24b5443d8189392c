"""Dask: a task reduces each partition to a state, and further tasks merge them in a tree."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from streamr2.accumulators.accumulator import Accumulator, merge
from streamr2.evaluation.job import Job
from streamr2.inputs.columns import as_column, as_floats, check_length
from streamr2.inputs.errors import in_part
from streamr2.inputs.labels import check_labels
from streamr2.inputs.libraries.dask import check_ordered, is_shuffled
from streamr2.inputs.scalars import NanPolicy

dask: Any = import_module("dask")
FAN_IN = 16


def score_table(frame: Any, job: Job) -> Any:
    if not hasattr(frame, "columns"):
        raise TypeError(f"cannot read a {type(frame).__name__} as a table; score() takes columns")
    return _reduce(partial(_score_partition, job), [frame[job.names(frame.columns)].to_delayed()])


def score_arrays(y_true: Any, y_pred: Any, weight: Any, nan_policy: NanPolicy) -> Accumulator:
    named = {"y_true": y_true, "y_pred": y_pred} | ({} if weight is None else {"weight": weight})
    if _of_one_frame(list(named.values())):
        # In one graph: apart, each would go through a shuffle of its own.
        frame = import_module("dask.dataframe").map_partitions(
            _side_by_side,
            *named.values(),
            names=list(named),
            meta=dict.fromkeys(named, object),
            align_dataframes=False,
            enforce_metadata=False,
        )
        # The optimiser, too, may give each column a copy of the shuffle.
        blocks = [frame.to_delayed(optimize_graph=not is_shuffled(frame))]
        return _reduce(partial(_score_frame, nan_policy), blocks)  # type: ignore[no-any-return]
    vectors = {name: _vector(values, name) for name, values in named.items()}
    for name, vector in vectors.items():
        check_length(vector, name, len(vectors["y_true"]))
    check_labels(named)
    chunks = max((vector.chunks for vector in vectors.values()), key=lambda cuts: len(cuts[0]))
    blocks = [vector.rechunk(chunks).to_delayed() for vector in vectors.values()]
    return _reduce(partial(_score_blocks, nan_policy), blocks)  # type: ignore[no-any-return]


def _of_one_frame(columns: list[Any]) -> bool:
    """Whether all are columns of the same rows, partition by partition."""
    if not all(hasattr(type(c), "expr") and (c.ndim == 1 or len(c.columns) == 1) for c in columns):
        return False
    expressions = import_module("dask.dataframe.dask_expr").expr
    return bool(expressions.are_co_aligned(*(column.expr for column in columns)))


def _side_by_side(*pieces: Any, names: list[str]) -> Any:
    for name, piece in zip(names, pieces, strict=True):
        check_length(piece, name, len(pieces[0]))
    check_labels(dict(zip(names, pieces, strict=True)))
    columns = [piece.reset_index(drop=True) for piece in pieces]
    return import_module("pandas").concat(columns, axis=1).set_axis(names, axis=1)


def _score_frame(nan_policy: NanPolicy, frame: Any) -> Accumulator:
    return _score_blocks(nan_policy, *(frame[name] for name in frame.columns))


def _vector(values: Any, name: str) -> Any:
    if hasattr(type(values), "to_delayed"):
        check_ordered(values, name)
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
        raise in_part(error, f"partition {number}") from None


def _reduce(score: Callable[..., Any], columns: list[Any]) -> Any:
    # The tree is fixed and its tasks are pure, so a retry gives the same bits.
    leaf, branch = dask.delayed(partial(_numbered, score), pure=False), dask.delayed(merge)
    states = [leaf(number, *pieces) for number, pieces in enumerate(zip(*columns, strict=True))]
    while len(states) > 1:
        states = [branch(states[i : i + FAN_IN]) for i in range(0, len(states), FAN_IN)]
    return states[0].compute()
