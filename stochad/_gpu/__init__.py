"""Launching a program's CUDA text. `_kernels/gpu_kernels.h` has the kernels."""
