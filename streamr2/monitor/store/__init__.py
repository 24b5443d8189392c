"""The monitor's database. It knows nothing about verdicts.

Writers only append events (`recorder`, `writer`). One of them at a time then *settles* the events:
it pairs predictions with labels (`ledger`, `entries`), adds the pairs to sums (`changes`, `cells`,
`overlaps`), and drops what is old (`upkeep`). A reader settles the remaining events in memory, so
it misses none (`queries`, `history`). `schema` describes the tables.
"""
