"""Long runs of the checks on bias and on error bars: `make soak`."""
