"""The usual errors at each time of day, and a step's errors relative to them."""

from typing import NamedTuple, Self

import numpy as np

from streamr2.inputs.columns import Floats, Mask
from streamr2.statistics.detection.steps import Steps, by_slot, median, ratio

WILD_STEP = 20  # times the median step's MAE; such a step says nothing about what is usual
PRIOR_ROWS = 10  # of the overall average, pooled into each slot so that thin ones are steady
LEAST_MAE = 0.05  # of the overall MAE; a slot without errors, as solar power at night, needs a unit
DISTINCT = 3.5  # standard errors
SHAPE_STRETCHES = 7  # the median over these leaves out a wild label
# MSE over MAE² is π/2 for normal errors, and larger the heavier their tails.
NORMAL_SHAPE = np.pi / 2
CAP = 3.2  # times that shape, in usual MAEs: 5 for normal errors, which is 4 standard deviations
GROSS = 20  # times the cap; no single error this large is forgiven
HUGE = 1e30  # usual MAEs; past this nothing changes, and squares stay finite


class Relative(NamedTuple):
    """Steps with their errors in usual MAEs, as means over their rows. Wild errors are capped."""

    rows: Floats
    weight: Floats  # about 1 to a row
    size: Floats  # |e|
    error: Floats  # e less the usual e
    square: Floats  # of that
    true: Floats  # y less the usual y
    true_step: Floats  # the change in y since the step before
    capped: Floats  # what the cap took from `size`
    forgivable: Floats  # the part of that which one row could have caused, if it is not gross
    level: Floats  # e², uncapped
    pred: Floats  # p, in the usual MAE of the whole day


class Profile(NamedTuple):
    """`mae`, `mean_error` and `mean_true` are by slot. A model without errors has an `mae` of 0."""

    mae: Floats
    mean_error: Floats
    mean_true: Floats
    shape: Floats
    row_weight: Floats

    @classmethod
    def fit(cls, baseline: Steps, slots: int) -> Self:
        """Fitted twice, the second time with the wild errors capped."""
        first = cls._pooled(baseline, slots, _shape(baseline))
        tamed, unit = first.relative(baseline), first.mae[..., baseline.slot]
        second = baseline._replace(
            mae=tamed.size * unit,
            mean_error=tamed.error * unit + first.mean_error[..., baseline.slot],
            mean_true=tamed.true * unit + first.mean_true[..., baseline.slot],
        )
        return cls._pooled(second, slots, first.shape)

    @classmethod
    def _pooled(cls, steps: Steps, slots: int, shape: Floats) -> Self:
        row_weight = ratio(steps.weight.sum(-1, keepdims=True), steps.rows.sum(-1, keepdims=True))
        weight = ratio(steps.weight, row_weight)
        values = np.stack([np.ones_like(weight), steps.mae, steps.mean_error, steps.mean_true])
        own = by_slot(weight * values, steps.slot, slots)
        overall = ratio(own.sum(-1, keepdims=True), own[0].sum(-1, keepdims=True))
        neighbours = np.roll(own, 1, -1) + np.roll(own, -1, -1) if slots > 2 else 0
        pooled = own + neighbours + PRIOR_ROWS * overall
        smooth, sharp = ratio(pooled[1:3], pooled[0]), ratio(own[1:3], own[0])
        unit = np.maximum(smooth[0], LEAST_MAE * overall[1])

        # A slot that differs from its neighbours day after day, as at a nightly job, stands alone.
        strays = ratio(
            weight * (values[1:3] - sharp[..., steps.slot]), (unit * own[0])[..., steps.slot]
        )
        days = by_slot(np.sign(weight), steps.slot, slots)
        variance = ratio(by_slot(strays**2, steps.slot, slots) * days, days - 1)
        variance = np.fmax(variance, median(np.where(days > 1, variance, np.nan)))
        distinct = ratio(sharp - smooth, unit) ** 2 * (days - 1) > DISTINCT**2 * variance * (
            days + 1
        )
        mae, mean_error = np.where(distinct & (days > 1), sharp, smooth)
        # The target can turn within an hour, so its neighbours would blur it.
        mean_true = ratio(own[3] + overall[3], own[0] + 1)
        return cls(
            np.maximum(mae, LEAST_MAE * overall[1]), mean_error, mean_true, shape, row_weight
        )

    def relative(self, steps: Steps, gross: float = GROSS) -> Relative:
        unit, used = self.mae[..., steps.slot], steps.rows > 0
        unit = np.where(unit > 0, unit, np.finfo(float).tiny)  # then any error is a huge one

        def scaled(values: Floats) -> Floats:
            with np.errstate(over="ignore"):
                return np.clip(values / unit, -HUGE, HUGE)

        size, level = scaled(steps.mae), scaled(np.sqrt(steps.mse)) ** 2
        usual_error = scaled(self.mean_error[..., steps.slot])
        error = scaled(steps.mean_error) - usual_error * used
        true = scaled(steps.mean_true - self.mean_true[..., steps.slot]) * used

        # Sums hold no rows, but what they have beyond the usual tells how large the wild ones were.
        others, cap = np.maximum(steps.rows - 1, 0), CAP * self.shape
        extra_size = steps.rows * size - others
        extra_square = np.maximum(steps.rows * level - others * self.shape, 0)
        wild = np.minimum(ratio(extra_square, extra_size), np.sqrt(extra_square))
        kept = cap / np.maximum(wild, cap)
        capped = ratio(extra_size * (1 - kept), steps.rows)
        forgivable = np.minimum(capped, ratio(wild * (1 - kept), steps.rows)) * (wild < gross * cap)
        size = np.where(kept < 1, ratio(others + extra_size * kept, steps.rows), size)
        square = np.where(
            kept < 1, ratio(others * self.shape + extra_square * kept**2, steps.rows), level
        )
        shift = np.clip(error, -capped, capped)
        error = np.clip(error - shift, -size - abs(usual_error), size + abs(usual_error)) * used
        # The wild value was the label if taking it out brings y nearer to the usual.
        true_shift = np.where(abs(true - shift) < abs(true), shift, 0)
        true_step = scaled(np.diff(steps.mean_true - true_shift * unit, prepend=0))
        square = np.maximum(square - 2 * usual_error * error - usual_error**2, error**2)
        weight = ratio(steps.weight, self.row_weight)
        return Relative(
            steps.rows,
            weight,
            size,
            error,
            square,
            true - true_shift,
            true_step,
            capped,
            forgivable,
            level,
            np.clip(ratio(steps.mean_pred, self.mae.mean(-1, keepdims=True)), -HUGE, HUGE),
        )


def ordinary(baseline: Steps) -> Mask:
    """The steps that have rows and are not wild."""
    typical = median(np.where(baseline.mae > 0, baseline.mae, np.nan))
    return (baseline.rows > 0) & ~(baseline.mae > WILD_STEP * typical)


def _shape(steps: Steps) -> Floats:
    starts = np.unique(np.arange(SHAPE_STRETCHES) * steps.rows.shape[-1] // SHAPE_STRETCHES)
    sums = steps.rows * np.stack([np.ones_like(steps.mae), steps.mae, steps.mse])
    rows, sizes, squares = np.add.reduceat(sums, starts, -1)
    shapes = np.where(sizes > 0, ratio(squares, sizes) * ratio(rows, sizes), np.nan)
    return np.fmax(median(shapes), NORMAL_SHAPE)
