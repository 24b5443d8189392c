"""Scores whole tables and files, and presents the results."""
