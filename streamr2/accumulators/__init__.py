"""The public types that arrange states, one to a file."""
