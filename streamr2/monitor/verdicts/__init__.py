"""Pure functions from a model's hourly sums to its verdicts. Nothing here opens a database.

`hours` lays the sums out as arrays. Three comparisons then look for faults: `volume`, `values`, and
`errors` with its `drift` and its `mix` of segments. Each gives `findings` for every past hour, and
`judging` turns those into a `health` and into incidents. Every limit stands in `thresholds`.
"""
