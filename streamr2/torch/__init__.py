"""Five of torchmetrics' regression metrics, under the same names, on streamr2's states."""

from typing import Any

from streamr2.inputs.columns import Floats
from streamr2.inputs.extras import require
from streamr2.kernel.state_array import StateArray

require("torch", "torch", "torchmetrics")
import torch  # noqa: E402

from streamr2.torch.base import Averaged, Metric, output_count  # noqa: E402
from streamr2.torch.gradients import Moments  # noqa: E402
from streamr2.torch.sums import MismatchError  # noqa: E402

__all__ = [
    "ExplainedVariance",
    "MeanAbsoluteError",
    "MeanSquaredError",
    "PearsonCorrCoef",
    "R2Score",
]


class R2Score(Averaged):
    """R², the share of the targets' variance that the predictions explain.

    The best value is 1, and there is no worst. It is NaN while the targets are all the same.

    Parameters
    ----------
    adjusted
        The model's number of features, for adjusted R². With 0, R² is not adjusted.
    multioutput
        "raw_values" gives a score for each output. "uniform_average" gives their mean, and
        "variance_weighted" weighs each output by the variance of its targets.
    num_outputs
        Without this, a batch has shape (rows,) or (rows, outputs). With 1, every value of a batch
        of any shape is a row. With more, the last dimension holds the outputs.
    **kwargs
        The options of every torchmetrics metric, such as `sync_on_compute`.

    Examples
    --------
    >>> R2Score()(torch.tensor([3, 4, 4, 8]), torch.tensor([2, 4, 5, 9]))
    tensor(0.8846, dtype=torch.float64)
    >>> images = torch.rand(8, 32, 32)
    >>> R2Score(num_outputs=1)(images, images)
    tensor(1., dtype=torch.float64)
    """

    def __init__(
        self,
        adjusted: int = 0,
        multioutput: str = "uniform_average",
        *,
        num_outputs: int | None = None,
        **kwargs: Any,
    ) -> None:
        if not hasattr(adjusted, "__index__") or adjusted < 0:
            raise ValueError(f"adjusted is {adjusted!r}; it must be an integer, 0 or more")
        super().__init__(multioutput, num_outputs=num_outputs, **kwargs)
        self.adjusted = int(adjusted)

    def _output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if self.num_outputs is None and len(shape) > 2:
            raise MismatchError(
                f"the batch has shape {shape}, which does not say what the outputs are; "
                "pass num_outputs=1 to score all the values together, or "
                f"num_outputs={shape[-1]} if the last dimension holds the outputs"
            )
        return super()._output_shape(shape)

    def _values(self, states: StateArray) -> Floats:
        return states.adjusted_r2(self.adjusted) if self.adjusted else states["r2"]

    def _formula(self, moments: Moments) -> torch.Tensor:
        penalty = (moments.n - 1) / (moments.n - 1 - self.adjusted)
        return 1 - penalty * moments.mse / moments.var_true


class ExplainedVariance(Averaged):
    """The R² that the predictions would have if their mean error were removed.

    The best value is 1, and there is no worst. It is NaN while the targets are all the same.

    Parameters
    ----------
    multioutput
        "raw_values" gives a score for each output. "uniform_average" gives their mean, and
        "variance_weighted" weighs each output by the variance of its targets.
    num_outputs
        Without this, a batch's first dimension holds the rows, and all others hold outputs. With 1,
        every value of the batch is a row. With more, the last dimension holds the outputs.
    **kwargs
        The options of every torchmetrics metric, such as `sync_on_compute`.

    Examples
    --------
    >>> ExplainedVariance()(torch.tensor([3, 4, 4, 8]), torch.tensor([2, 4, 5, 9]))
    tensor(0.8942, dtype=torch.float64)
    >>> ExplainedVariance("raw_values")(torch.rand(8, 5, 3), torch.rand(8, 5, 3)).shape
    torch.Size([5, 3])
    """

    plot_lower_bound = 0.0

    def _values(self, states: StateArray) -> Floats:
        return states["explained_variance"]

    def _formula(self, moments: Moments) -> torch.Tensor:
        return 1 - (moments.mse - moments.bias * moments.bias) / moments.var_true


class PearsonCorrCoef(Metric):
    """Pearson's correlation r of the predictions and the targets, from −1 to 1.

    It is NaN while the predictions or the targets are all the same.

    Parameters
    ----------
    num_outputs
        The size of a batch's last dimension. Each output gets its own correlation. With one
        output, a batch may also have shape (rows,).
    **kwargs
        The options of every torchmetrics metric, such as `sync_on_compute`.

    Examples
    --------
    >>> PearsonCorrCoef()(torch.tensor([3, 4, 4, 8]), torch.tensor([2, 4, 5, 9]))
    tensor(0.9702, dtype=torch.float64)
    """

    plot_lower_bound = -1.0
    plot_upper_bound = 1.0

    def __init__(self, num_outputs: int = 1, **kwargs: Any) -> None:
        super().__init__(output_count(num_outputs), **kwargs)

    def _output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if self.num_outputs == 1 and len(shape) > 1 and shape[-1] != 1:
            raise MismatchError(
                f"the batch has shape {shape}, but num_outputs is 1; "
                f"pass num_outputs={shape[-1]}, or flatten the batch"
            )
        return super()._output_shape(shape)

    def _values(self, states: StateArray) -> Floats:
        return states["pearson_r"]

    def _formula(self, moments: Moments) -> torch.Tensor:
        return moments.covariance / (moments.var_true.sqrt() * moments.var_pred.sqrt())


class MeanAbsoluteError(Metric):
    """The mean of |prediction − target|. The best value is 0.

    Parameters
    ----------
    num_outputs
        With 1, all the values of a batch of any shape are scored together. With more, the last
        dimension holds the outputs, and each gets its own error.
    **kwargs
        The options of every torchmetrics metric, such as `sync_on_compute`.

    Examples
    --------
    >>> MeanAbsoluteError()(torch.tensor([3, 4, 4, 8]), torch.tensor([2, 4, 5, 9]))
    tensor(0.7500, dtype=torch.float64)
    """

    higher_is_better = False
    plot_lower_bound = 0.0

    def __init__(self, num_outputs: int = 1, **kwargs: Any) -> None:
        super().__init__(output_count(num_outputs), **kwargs)

    def _values(self, states: StateArray) -> Floats:
        return states["mae"]

    def _formula(self, moments: Moments) -> torch.Tensor:
        return moments.mae


class MeanSquaredError(Metric):
    """The mean of (prediction − target)², or its root. The best value is 0.

    Parameters
    ----------
    squared
        False gives the root, RMSE.
    num_outputs
        With 1, all the values of a batch of any shape are scored together. With more, the last
        dimension holds the outputs, and each gets its own error.
    **kwargs
        The options of every torchmetrics metric, such as `sync_on_compute`.

    Examples
    --------
    >>> metric = MeanSquaredError(num_outputs=2)
    >>> metric(torch.tensor([[3, 4], [4, 8]]), torch.tensor([[2, 4], [5, 9]]))
    tensor([1.0000, 0.5000], dtype=torch.float64)
    """

    higher_is_better = False
    plot_lower_bound = 0.0

    def __init__(self, squared: bool = True, num_outputs: int = 1, **kwargs: Any) -> None:
        if not isinstance(squared, bool):
            raise ValueError(f"squared is {squared!r}; it must be True or False")
        super().__init__(output_count(num_outputs), **kwargs)
        self.squared = squared

    def _values(self, states: StateArray) -> Floats:
        return states["mse" if self.squared else "rmse"]

    def _formula(self, moments: Moments) -> torch.Tensor:
        return moments.mse if self.squared else moments.mse.sqrt()
