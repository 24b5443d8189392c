"""Lengths of time, all as whole seconds."""

import math
import re
from datetime import timedelta

import numpy as np

from streamr2.inputs.times import DAY, EARLIEST, HOUR, LATEST

Duration = str | timedelta | np.timedelta64
UNITS = {"d": DAY, "h": HOUR, "m": 60, "s": 1}


def duration_seconds(duration: Duration, name: str, allow_zero: bool = False) -> int:
    seconds = math.nan
    if isinstance(duration, str):
        if match := re.fullmatch(r"\s*(\d{1,12}(?:\.\d+)?) ?(d|h|m|min|s|D|H)\s*", duration):
            seconds = round(float(match[1]) * UNITS[match[2][0].lower()], 6)
    elif isinstance(duration, timedelta):
        seconds = duration.total_seconds()
    elif isinstance(duration, np.timedelta64) and duration.dtype.name[-2] not in "MY":
        seconds = float(duration / np.timedelta64(1, "s"))
    if not (1 - allow_zero <= seconds <= LATEST - EARLIEST and seconds.is_integer()):
        raise ValueError(
            f"{name} is {duration!r}; it must be a positive, whole number of seconds, given as a "
            'timedelta or as text such as "90s", "5m", "1h" or "14d"'
        )
    return int(seconds)


def duration_text(seconds: int) -> str:
    return next(f"{seconds // size}{unit}" for unit, size in UNITS.items() if seconds % size == 0)


def keeps_time_of_day(seconds: int) -> bool:
    """Whether periods of this length divide a day, or are whole days."""
    return not (DAY % seconds and seconds % DAY)
