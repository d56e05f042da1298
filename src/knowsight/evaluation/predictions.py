"""Predictions, from any data set's official results file or from the lines that `knowsight predict` writes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from knowsight.answer import Triple
from knowsight.datasets.downloads import Download, layout
from knowsight.errors import KnowsightError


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

    @property
    def ranked(self) -> tuple[str, ...]:
        return self.answer, *self.alternatives

    @classmethod
    def from_line(cls, row: Mapping[str, Any]) -> Self:
        """From `Answer.to_dict()` with an `id`. An error or a decline is no answer."""
        paths = row.get("paths")
        facts = paths[0]["facts"] if paths else ()
        return cls(
            _id(row["id"]),
            _text(row.get("answer") if "error" in row else row["answer"]),
            None if row.get("multiple_choice") is None else _text(row["multiple_choice"]),
            tuple(_text(other["answer"]) for other in row.get("alternatives", ())),
            None if paths is None else tuple((fact["head"], fact["relation"], fact["tail"]) for fact in facts),
            None if row.get("confidence") is None else float(row["confidence"]),
        )


def read_predictions(path: Path) -> list[Prediction]:
    """Rows with an `id` are answers in natural words. All others are an official results file's."""
    if not path.is_file():
        raise KnowsightError(f"there is no file {path}")
    file = Download(path)
    try:
        content = json.loads(file.read())
    except (ValueError, RecursionError):
        content = file.json() if file.read().lstrip().startswith(b"[") else file.json_lines()
    with layout(path, 'a results file or lines of {"id", "answer"}'):
        if isinstance(content, dict) and all(isinstance(entry, dict) for entry in content.values()):
            return [_aokvqa(key, entry) for key, entry in content.items()]
        return [_row(row) for row in (content if isinstance(content, list) else [content])]


def _row(row: Any) -> Prediction:
    for key, answer in (("question_id", "answer"), ("questionId", "prediction")):
        if key in row and "id" not in row:
            return Prediction(_id(row[key]), _text(row[answer]), natural=False)
    return Prediction.from_line(row)


def _aokvqa(key: str, entry: Any) -> Prediction:
    choice = entry.get("multiple_choice")
    answer = entry["direct_answer"] if choice is None else entry.get("direct_answer")
    return Prediction(key, _text(answer), None if choice is None else _text(choice), natural=False)


def _id(value: Any) -> int | str:
    if not isinstance(value, int | str):
        raise TypeError(f"the id {value!r} is neither text nor a whole number")
    return value


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise TypeError(f"the answer {str(value)[:40]} is not text")
    return "" if value is None else str(value)
