"""What the layers for PyTorch and JAX share. Nothing here imports either."""
