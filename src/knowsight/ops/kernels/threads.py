"""Numba's parallel loops, on as many threads as PyTorch is told to use."""

import numba
import torch

parallel_kernel = numba.njit(cache=True, parallel=True, nogil=True, error_model="numpy")


def threads() -> int:
    """Set the number of threads for the calling thread's loops, and return it."""
    count = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    numba.set_num_threads(count)
    return count


# Both share one OpenMP runtime, whose number of threads Numba overwrites as it starts.
_wanted = torch.get_num_threads()
threads()
torch.set_num_threads(_wanted)
