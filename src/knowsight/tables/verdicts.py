"""Answer a yes-or-no question from a recorded value."""

import operator
import re

from knowsight.tables.question import Question
from knowsight.tables.table import Column, key_of
from knowsight.tables.values import NUMBER, number, truth
from knowsight.text import singular, words

_COMPARISONS = {
    r"at least|or more|no less than|or later|since": operator.ge,
    r"at most|or less|or fewer|no more than|up to|within|or earlier": operator.le,
    r"less|fewer|under|below|before|earlier|cheaper|lighter|shorter|smaller|lower|younger|slower": operator.lt,
    r"more|over|above|after|later|newer|exceeds?|older|\w+er than": operator.gt,
}
_UNITS = [
    {
        "mg": 1e-3,
        "g": 1,
        "gram": 1,
        "kg": 1e3,
        "kilo": 1e3,
        "kilogram": 1e3,
        "tonne": 1e6,
        "lb": 453.59237,
        "oz": 28.35,
    },
    {"mm": 1e-3, "cm": 1e-2, "m": 1, "metre": 1, "meter": 1, "km": 1e3, "inch": 0.0254, "ft": 0.3048, "foot": 0.3048},
    {"minute": 1 / 1440, "min": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 365 / 12, "year": 365},
    {"ml": 1e-3, "cl": 1e-2, "l": 1, "litre": 1, "liter": 1},
]
_YEAR = re.compile(r"(?<![\d.,])(?:1\d|20)\d\d(?![\d,]|\.\d\d?\b)")
_ISO_DATE = re.compile(r"\b\d{4}-\d\d-\d\d\b")
_EXISTENCE = {"have", "has", "any", "there", "stock", "available", "left", "recorded", "known", "listed"}


def verdict(text: str, question: Question, explained: set[str], column: Column, value: str) -> str:
    """ "yes" or "no"; or the value itself, where that is the honest reply (as to "Is this expensive?").

    `explained` holds the words that ask for the column. The question's other words are what it claims.
    """
    found = _holds(text, question, explained, column, value)
    if found is None:
        return value
    answer = "yes" if found != ("not" in question.words and "not" not in column.label.split()) else "no"
    return value if value.casefold() == answer else answer


def _holds(text: str, question: Question, explained: set[str], column: Column, value: str) -> bool | None:
    asked = " ".join(map(singular, question.words))
    if truth(value) is not None and all(truth(key) is not None for key in column.holders):
        return truth(value)
    compare = next((test for cue, test in _COMPARISONS.items() if re.search(rf"\b({cue})\b", asked)), None)
    has_number = any(word[0].isdigit() for word in question.words)
    if " or " in asked and not (compare and has_number):
        return None
    if has_number and compare and (pair := _comparable(text, asked, column, value)):
        is_date = bool(_YEAR.search(value))
        return compare(*pair[:: -1 if is_date and re.search(r"\b(older|younger)\b", asked) else 1])
    recorded = [key_of(part) for part in column.parts(value)]
    given = [key for key in question.values if key in column.holders]
    if any(f" {key} " in f" {asked} " for key in recorded) and not any(_extends(key, recorded) for key in given):
        return True
    if has_number and re.match(r"(?i)\W*\d|.*\b\d{4}\b", value) and (pair := _comparable(text, asked, column, value)):
        return pair[0] == pair[1]
    claimed = {singular(word) for word in question.words if word in question.content or word[0].isdigit()}
    claimed = claimed - set(map(singular, explained)) | {word for key in question.values for word in key.split()}
    if not claimed:
        absent = key_of(value) in ("no", "0", "false") or (number(value) == 0 and not _YEAR.search(value))
        return not absent if _EXISTENCE & set(question.words) else None
    if any(claimed <= set(key.split()) for key in recorded):
        return True
    return None if re.fullmatch(r"\W*[\d.,]+\W*\w{0,7}", value) and not has_number else False


def _extends(key: str, recorded: list[str]) -> bool:
    """Whether a value in the question only begins like the recorded one, as "Acme Tools" does beside "Acme"."""
    return key not in recorded and any(f" {own} " in f" {key} " for own in recorded)


def _comparable(text: str, asked: str, column: Column, value: str) -> tuple[float, float] | None:
    """The recorded number and the question's, in one unit."""
    if (day := _ISO_DATE.search(text)) and (recorded_day := _ISO_DATE.search(value)):
        return float(recorded_day[0].replace("-", "")), float(day[0].replace("-", ""))
    found = [match for match in NUMBER.finditer(text) if match[0].lstrip("-") in asked]
    if len(found) != 1:
        return None
    year = _YEAR.search(value) if _YEAR.fullmatch(found[0][0]) else None
    recorded, claimed = number(year[0] if year else value), number(found[0][0])
    if recorded is None or claimed is None or (not year and len(NUMBER.findall(value)) > 1):
        return None
    own = words(NUMBER.sub(" ", value)) or column.label.split()[-1:]
    units = [singular(found[0]) if found else "" for found in (own, words(text[found[0].end() :]))]
    for scale in _UNITS:
        if units[0] in scale and units[1] in scale:
            return round(recorded * scale[units[0]], 6), round(claimed * scale[units[1]], 6)
    return recorded, claimed
