"""Many models, keys and periods, in one pass over any source."""

from collections.abc import Sequence
from datetime import tzinfo

from streamr2.evaluation.engines import engine_for
from streamr2.evaluation.job import Job, Names
from streamr2.evaluation.options import Options
from streamr2.evaluation.scorecard import Scorecard
from streamr2.inputs.durations import Duration
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.inputs.zones import period_text


def evaluate(
    source: object,
    y_true: str,
    y_pred: str | Sequence[str],
    weight: str | None = None,
    by: str | Sequence[str] | None = None,
    *,
    time: str | None = None,
    every: Duration | None = None,
    tz: str | tzinfo = "UTC",
    baseline: str | None = None,
    metrics: str | Sequence[str] | None = None,
    nan_policy: NanPolicy = "raise",
) -> Scorecard:
    """Score each model in each cell of the keys and periods.

    `source` is a pandas, Polars, Arrow, DuckDB, Dask or Spark table, or paths of files.
    `every` is a duration, or "1w", "1mo", "1q" or "1y", on the clock of the zone `tz`.
    """
    names = Names()
    options = Options(
        names.of(y_true),
        names.several(y_pred),
        names.if_any(weight),
        [] if by is None else names.several(by),
        names.if_any(time),
        None if every is None else period_text(every, "every"),
        [],
        str(tz),
        names.if_any(baseline),
        (metrics.split(",") if isinstance(metrics, str) else list(metrics or ())) or None,
    )
    options.check()
    omits(nan_policy)  # refuses a bad one before any work starts
    job = Job(options, names.columns, nan_policy)
    card: Scorecard = engine_for(source).score_table(source, job)
    return card
