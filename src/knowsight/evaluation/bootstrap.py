"""Bootstrap intervals."""

import numpy as np
from numpy.typing import ArrayLike


def interval(values: ArrayLike, draws: int = 2000) -> tuple[float, float, float]:
    """The mean and its 95% bootstrap interval. For a paired comparison, give the differences question by question."""
    values = np.asarray(values, float)
    random = np.random.default_rng(0)
    means = [random.choice(values, len(values)).mean() for _ in range(draws)]
    low, high = np.percentile(means, [2.5, 97.5])
    return float(values.mean()), float(low), float(high)
