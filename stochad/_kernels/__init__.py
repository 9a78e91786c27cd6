"""Compiled loops, one job a file. They know nothing of traced arrays."""
