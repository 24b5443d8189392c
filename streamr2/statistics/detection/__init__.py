"""The method behind `check`, in the order of docs/statistics.md.

`schedule` cuts time into `steps`. `profile` makes their errors relative to the usual ones,
`measures` describes windows of them, `norms` turns those into scores, and `verdicts` and `blame`
read the scores. Arrays have time on their last axis, and may have segments on the one before.
"""
