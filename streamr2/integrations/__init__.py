"""Bridges to other libraries. Each module imports its own, and nothing here loads by default."""
