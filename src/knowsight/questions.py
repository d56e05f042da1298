"""Check what a user asks, before any model is loaded."""

from collections.abc import Sequence

from knowsight.answer import Fact, Triple
from knowsight.errors import KnowsightError, TooLargeError

MAX_QUESTION_LENGTH = 2000


def check_question(question: object) -> str:
    """The question on one line. It is refused, never cut, where it is too long."""
    if not isinstance(question, str):
        raise KnowsightError(f"a question is text, not {type(question).__name__}")
    if len(question) > MAX_QUESTION_LENGTH:
        raise TooLargeError(f"the question has {len(question):,} characters; the limit is {MAX_QUESTION_LENGTH:,}")
    question = " ".join(question.encode(errors="replace").decode().split())
    if not any(character.isalnum() for character in question):
        raise KnowsightError("the question has no words" if question else "the question is empty")
    return question


def parse_triple(fact: Fact | Sequence[str] | str) -> Triple:
    """A fact given as `HEAD|RELATION|TAIL`, as a tuple, or as a `Fact` from an earlier answer."""
    if isinstance(fact, Fact):
        return fact.triple
    parts = [str(part).strip() for part in (fact.split("|", 2) if isinstance(fact, str) else fact)]
    if len(parts) != 3 or not all(parts):
        raise KnowsightError(f'a fact is written "HEAD|RELATION|TAIL", not {fact!r}')
    return parts[0], parts[1], parts[2]
