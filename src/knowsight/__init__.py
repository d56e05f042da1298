"""Answer a question about a photo, and show the facts that produced the answer."""

from typing import TYPE_CHECKING, Any

from knowsight.answer import Answer
from knowsight.errors import KnowsightError

if TYPE_CHECKING:
    from knowsight.answerer import Knowsight

__all__ = ["Answer", "Knowsight", "KnowsightError"]


def __getattr__(name: str) -> Any:
    """Import PyTorch only when a model is wanted, so that `--help` and the light commands start at once."""
    if name == "Knowsight":
        from knowsight.answerer import Knowsight

        return Knowsight
    raise AttributeError(f"module 'knowsight' has no attribute {name!r}")
