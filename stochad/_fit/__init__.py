"""Fitting: optimizers, checkpoints, `minimize`, and training in rounds."""
