"""Numba kernels behind `ops.fused`.

Each works on the questions `first` to `last` of a batch, so threads never write to the same place. Arrays are
contiguous float32 or int64, and outputs that a kernel adds to start at zero.
"""
