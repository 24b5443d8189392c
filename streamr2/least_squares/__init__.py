"""Least squares on a stream, and its fit."""
