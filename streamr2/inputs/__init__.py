"""Users' values to numbers, keys and times."""
