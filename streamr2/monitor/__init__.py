"""The monitor. Writers only append events; one settler at a time pairs them and sums the pairs.

A reader does the same to the events that are still unsettled, in memory, so it misses none.
"""
