"""Many models, keys and periods, in one pass over any source."""

from collections.abc import Sequence
from datetime import tzinfo

from streamr2.evaluation.engines import engine_for
from streamr2.evaluation.job import Job, Names
from streamr2.evaluation.options import Options
from streamr2.evaluation.scorecard import Scorecard
from streamr2.inputs.durations import Duration
from streamr2.inputs.scalars import NanPolicy, omits
from streamr2.inputs.zones import NaiveTimes, period_text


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
    naive_times: NaiveTimes | None = None,
    baseline: str | None = None,
    metrics: str | Sequence[str] | None = None,
    nan_policy: NanPolicy = "raise",
) -> Scorecard:
    """Score each model in each cell of the keys and periods.

    Parameters
    ----------
    source
        A pandas, Polars, Arrow, DuckDB, Dask or Spark table, or one or more paths of files.
    y_true
        The column of actual values.
    y_pred
        The column of a model's predictions, or a list of such columns.
    weight
        The column of row weights. A weight of 0 masks its row.
    by
        The column of a key to group by, or a list of such columns.
    time, every, tz
        The column of times; the length of a period, as a duration or as "1w", "1mo", "1q" or "1y";
        and the zone on whose clock the periods begin.
    naive_times
        What a time without a zone means: "utc", or "local" for the clock of `tz`. It is needed only
        if there are such times and `tz` is not UTC.
    baseline
        A column of naive predictions, against which `skill` and `relative_mae` are measured.
    metrics
        The names of the metrics to give, such as ["r2", "mape", "p90"].
    nan_policy
        With "omit", a missing value skips its row for that model alone. With "raise", it is an
        error. Files are always read with "omit".

    Returns
    -------
    Scorecard

    Raises
    ------
    ValueError
        If a column is missing, a value cannot be scored, or the input has two readings.

    Examples
    --------
    >>> import pandas as pd
    >>> log = pd.DataFrame({"shop": [1, 1, 2, 2], "y": [2, 4, 5, 9], "p": [3, 4, 4, 8]})
    >>> evaluate(log, "y", "p", by="shop").to_columns()["mae"]
    array([0.5, 1. ])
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
    job = Job(options, names.columns, nan_policy, naive_times=naive_times)
    job.clock.check()
    card: Scorecard = engine_for(source).score_table(source, job)
    return card
