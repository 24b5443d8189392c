"""Reads logs. A file's form is settled once, from its start and the flags; then it streams.

`sources` finds the files. `delimited`, `json_records` or `typed` cuts one into blocks and parses
them. `numbers` and `stamps` read their values, for `file_reader`; `reader` puts it all together.
"""
