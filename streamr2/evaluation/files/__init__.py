"""Streams prediction logs through DuckDB. docs/command-line.md says what is accepted."""
