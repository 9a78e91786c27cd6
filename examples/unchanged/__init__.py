"""Three simulators that know nothing of stochad. `python -m examples.unchanged` adapts them."""
