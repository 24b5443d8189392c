"""Why R² is below 1, in numbers and in words."""

import math
from typing import NamedTuple

from streamr2.inputs.text import html_text


class Diagnosis(NamedTuple):
    """1 − R² split three ways: `offset_loss + gain_loss + noise_loss`.

    Predicting `gain * y_pred + offset` instead removes the first two, and lifts R² to r².
    """

    r2: float
    offset_loss: float
    gain_loss: float
    noise_loss: float
    gain: float
    offset: float
    bias: float
    rmse: float
    mean_true: float

    def _repr_html_(self) -> str:
        return f"<p>{html_text(str(self))}</p>"

    def __str__(self) -> str:
        if math.isnan(self.r2):
            return "R² is undefined: it needs at least two rows whose actual values differ."
        if self.rmse == 0:
            return "R² is 1: the predictions match the actual values."
        if self.r2 == 1:
            return f"R² rounds to 1: the RMSE, {self.rmse:.4g}, is tiny beside the values' spread."
        parts = [
            (self.offset_loss, "offset", self._offset_words()),
            (self.gain_loss, "gain", self._gain_words()),
            (self.noise_loss, "noise", "error that no offset or gain removes"),
        ]
        visible = 0.005 * (1 - self.r2)
        sentences = [f"R² is {_fraction(self.r2)}."] + [
            f"It loses {loss:.3g} to {cause}: {words}."
            for loss, cause, words in sorted(parts, reverse=True)
            if loss >= visible
        ]
        if self.offset_loss + self.gain_loss >= visible:
            sentences.append(
                f"Predicting {self._remedy()} would lift R² to {_fraction(1 - self.noise_loss)}."
            )
        return " ".join(sentences)

    def _offset_words(self) -> str:
        side = "high" if self.bias > 0 else "low"
        return f"predictions are {abs(self.bias):.4g} too {side} on average"

    def _gain_words(self) -> str:
        if self.gain < 0:
            return "predictions move against the actual values"
        return f"predictions swing too {'much' if self.gain < 1 else 'little'}"

    def _remedy(self) -> str:
        # Far from zero, gain and offset work only with many digits.
        error_left = self.rmse * math.sqrt(max(self.noise_loss / (1 - self.r2), 1e-6))
        size = max(abs(self.offset), abs(self.mean_true), error_left)
        digits = min(17, 4 + round(math.log10(size) - math.log10(error_left)))
        if self.gain == 0:
            return f"the constant {self.offset:.{digits}g}"
        sign = "−" if self.offset < 0 else "+"
        return f"{self.gain:.{digits}g} × prediction {sign} {abs(self.offset):.{digits}g}"


def _fraction(value: float) -> str:
    """Four digits, or as many more as it takes not to show an imperfect score as 1."""
    nines = -math.floor(math.log10(1 - value)) if 0.999 < value < 1 else 0
    return f"{value:.{min(16, max(4, nines + 1))}g}"
