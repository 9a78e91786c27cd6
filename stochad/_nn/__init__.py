"""The parts of `stochad.nn` that slide a window over an array."""
