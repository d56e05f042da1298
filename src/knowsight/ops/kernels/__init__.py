"""Numba kernels behind `ops.fused`, and the parts that they share with `ops.int8` and `ops.attention`.

Each graph kernel works on the questions `first` to `last` of a batch, so threads never write to the same place.
Arrays are contiguous float32 or int64, and outputs that a kernel adds to start at zero.
"""
