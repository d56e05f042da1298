"""Predictions, from any data set's official results file or from the lines that `knowsight predict` writes."""

from dataclasses import dataclass

from knowsight.answer import Triple


@dataclass(frozen=True, slots=True)
class Prediction:
    """A system's answer to one question."""

    id: int | str
    answer: str
    """Empty where the system gave none."""
    choice: str | None = None
    """Its pick among the question's choices."""
    alternatives: tuple[str, ...] = ()
    """The answers that it ranked next."""
    cited: tuple[Triple, ...] | None = None
    """The facts of its strongest path; None where the file cannot say."""
    confidence: float | None = None
    natural: bool = True
    """False in an official results file, whose answers are scored as they stand."""
