"""The method behind `check`, a monitor's `degraded` and the command line's marks.

`schedule` cuts time into `steps`, which `history` holds. `growth` and `profile` make their errors
relative to the usual ones, `measures` describes windows of them, and `norms` gives z-scores. From
those, `judge` scores a whole model and `blame` its segments. `scan` drives either through time.

Arrays have time on their last axis, and may have series on the one before.
"""
