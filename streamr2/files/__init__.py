"""Reads logs on disk into typed batches of rows. It knows nothing about scores.

Start with `reader`, which goes through the files that `sources` finds. For each file, `formats`
picks the module that cuts it into blocks and parses them. `file_reader` then converts the columns
of each block with `numbers`, `stamps` and `keys`.
"""
