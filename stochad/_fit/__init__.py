"""Fitting: optimizers, checkpoints, `minimize`, `calibrate`, and training in rounds."""
