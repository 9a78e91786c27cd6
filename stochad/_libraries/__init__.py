"""Stand-ins for NumPy, SciPy, `math` and `random`, and `adapt`, which puts them in a module."""
