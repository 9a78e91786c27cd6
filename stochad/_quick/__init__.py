"""The score function for one sample at a time, in compiled code."""
