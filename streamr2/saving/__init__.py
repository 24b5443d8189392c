"""The saved form: each released layout, frozen, and the way from it to today's types."""
