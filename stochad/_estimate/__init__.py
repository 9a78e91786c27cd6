"""The Monte Carlo driver: chunks of samples, their summaries, and the result."""
