"""Arrangements of states, how users' values reach them, and their saved form."""
