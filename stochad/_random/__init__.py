"""The random generator, and one small class for each distribution."""
