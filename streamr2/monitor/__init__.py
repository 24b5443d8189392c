"""The monitor: two public classes, a `store` for the sums, and `verdicts` that judge those sums."""
