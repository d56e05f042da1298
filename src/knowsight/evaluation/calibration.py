"""Whether confidences mean what they say, and what is gained by answering only the surest questions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

BINS = 10
COVERAGES = (10, 25, 50, 75, 100)


def calibration(confidences: Sequence[float], credits: Sequence[float]) -> dict[str, Any]:
    """In points: the expected calibration error over ten equal bins, and the accuracy of the surest N percent."""
    sure, earned = np.asarray(confidences), np.asarray(credits)
    bins = (sure * BINS).clip(0, BINS - 1).astype(int)
    curve = coverage_curve(confidences, credits)
    return {
        "error": round(100 * float(np.abs(np.bincount(bins, sure - earned)).sum()) / len(sure), 2),
        "mean_confidence": round(100 * float(sure.mean()), 2),
        "accuracy_at_coverage": {str(n): round(float(curve[-(-len(curve) * n // 100) - 1]), 2) for n in COVERAGES},
    }


def coverage_curve(confidences: Sequence[float], credits: Sequence[float]) -> np.ndarray:
    """[questions] the accuracy of the surest 1, 2, ... answers, in percent."""
    order = np.argsort(-np.asarray(confidences), kind="stable")
    return 100 * np.cumsum(np.asarray(credits)[order]) / np.arange(1, len(order) + 1)


def plot_coverage(confidences: Sequence[float], credits: Sequence[float], path: Path) -> None:
    """Accuracy against coverage, beside the accuracy that the confidences promise."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.5, 3.8), layout="constrained")
    axes = figure.subplots()
    coverage = 100 * np.arange(1, len(credits) + 1) / len(credits)
    axes.plot(coverage, coverage_curve(confidences, credits), label="accuracy")
    axes.plot(coverage, coverage_curve(confidences, confidences), "--", label="mean confidence")
    axes.set(xlabel="Questions answered, surest first (%)", ylabel="%", xlim=(0, 100), ylim=(0, 102))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, format="png", dpi=150)
