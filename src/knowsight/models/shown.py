"""Which of an answer's paths a reader gets to see."""

from collections.abc import Sequence

from knowsight.answer import FactPath
from knowsight.models.base import SHOWN, Evidence

_LEAST_SHARE, _TRACE, _DECISIVE = 0.08, 0.01, 3
_FIRST_ODDS, _LATER_ODDS = 3.0, 10.0
"""The least odds of bearing on the question: for the strongest path, and for one that only adds to it."""


def shown_paths(evidence: Sequence[Evidence], confidence: float, by_facts: bool) -> tuple[FactPath, ...]:
    """The strongest paths that explain something. Paths that decided the answer are never held back.

    The paths to a doubtful answer are more often beside the question, so they must be the more convincing.
    """
    paths = sorted((path for found in evidence for path in found.paths), key=lambda path: -path.share)[:SHOWN]
    bearing = {path: chance for found in evidence for path, chance in found.bearing.items()}

    def explains(rank: int, path: FactPath) -> bool:
        if by_facts and rank < _DECISIVE and path.share >= _TRACE * paths[0].share:
            return True
        odds = _odds(bearing[path]) * _odds(confidence) ** (1 / 3) if path in bearing else float("inf")
        return path.share >= _LEAST_SHARE * paths[0].share and odds > (_LATER_ODDS if rank else _FIRST_ODDS)

    return tuple(path for rank, path in enumerate(paths) if explains(rank, path))


def _odds(chance: float) -> float:
    return chance / max(1 - chance, 1e-6)
