"""Intervals, comparisons and checks: pure functions of states."""
