"""Cuts time into buckets of one width, numbered from 1970."""

import math
import time
from datetime import timedelta

import cython
import numpy as np
from cython.cimports.libc.math import floor
from cython.cimports.libc.stdint import int64_t

from streamr2.inputs.durations import duration_seconds, duration_text
from streamr2.inputs.times import EARLIEST, EPOCH, LATEST, checked_seconds


@cython.final
@cython.cclass
class Grid:
    """Times come as epoch seconds, already checked for range."""

    def __init__(self, bucket: object, name: str = "bucket"):
        self.width = duration_seconds(bucket, name)

    @cython.ccall
    @cython.exceptval(check=False)
    def bucket(self, seconds: cython.double) -> int64_t:
        return cython.cast(int64_t, floor(floor(seconds) / self.width))

    def buckets(self, seconds: object) -> object:
        """`bucket`, for an array."""
        whole = np.floor(seconds) if seconds.dtype.kind == "f" else seconds
        return whole.astype(np.int64, copy=False) // self.width

    def stop(self, end: object) -> int:
        """The first bucket that lies wholly at or after a user's `end`, which is now by default."""
        seconds = time.time() if end is None else checked_seconds(end, "end")
        return self.bucket(math.ceil(seconds) - 1) + 1

    def start(self, bucket: int64_t) -> object:
        """As a datetime, held within the years that one can have."""
        return EPOCH + timedelta(seconds=min(max(bucket * self.width, EARLIEST), LATEST - 1))

    def count(self, duration: object, name: str) -> int:
        """The number of buckets in a user's duration."""
        seconds = duration_seconds(duration, name)
        if seconds % self.width:
            raise ValueError(
                f"a {name} of {duration_text(seconds)} is not a whole number of {self} buckets"
            )
        return seconds // self.width

    def __str__(self) -> str:
        return duration_text(self.width)
