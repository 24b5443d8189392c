"""The compiled insides of the public types.

No method here runs Python code between reading a state and writing it, so threads and signal
handlers need no lock. Each gets its memory first, so that running out of it changes nothing.
"""
