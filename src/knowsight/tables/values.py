"""What a cell's text is: a placeholder, a yes or a no, a number, a date."""

import re
from collections.abc import Sequence

_PLACEHOLDER = re.compile(
    r"[\W_]*(|n/?a|n\.a|n\.d|nan|nil|null|none|unknown|unk|untitled|unnamed|unidentified|unspecified|unassigned|"
    r"unattributed|undated|anon|anonymous|tb[acd]|various|misc|miscellaneous|missing|no (data|name|title)|"
    r"not (known|recorded|applicable|available|specified|set|stated)|unknown \w+|\w+ unknown)[\W_]*",
    re.IGNORECASE,
)
_TRUTH = dict.fromkeys(["yes", "y", "true", "t", "x", "✓", "✔", "1"], True) | dict.fromkeys(
    ["no", "n", "false", "f", "0"], False
)
NUMBER = re.compile(r"(?:(?<![\w.])-)?\d+(?:[.,]\d+)*")
_MONTH = r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b"
_CURRENCY = r"([$€£¥₹]|\b(usd|eur|gbp|chf|kr|dollars?|euros?|pounds?|cents?|credits?|coins?)\b)"
_SHAPES = {
    name: re.compile(pattern)
    for name, pattern in {
        "truth": r"^(?i:yes|no|y|n|true|false)$",
        "integer": r"^-?(0|[1-9]\d*)$",
        "decimal": r"^-?\d+[.,]\d+$",
        "year": r"\b(1[0-9]|20)\d\d(s?\b)|(?i:century|\bBCE?\b)",
        "date": rf"\b\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}\b|(?i:{_MONTH})",
        "money": rf"(?i:\d\s*{_CURRENCY}|{_CURRENCY}\s*\d)",
        "duration": r"(?i:\d\s*(sec|min|h\b|hour|day|week|month|year))",
        "measure": r"^[\d., x×]+\s*[^\W\d][\w/²³%]*$",
        "code": r"^(?=.*\d)(0\d+|(?=.*[A-Z./-])[A-Z\d./-]{2,})$",
        "contact": r"@|^https?:|^www\.|^\+?\d[\d ()-]{7,}$",
        "capital": r"^[A-ZÀ-Þ][a-zß-ÿ]+$",
        "capitals": r"^[A-ZÀ-Þ][\w.'’]*( [A-ZÀ-Þ&][\w.'’-]*)+$",
        "lower": r"^[a-z][a-z -]*$",
        "labelled": r"^[A-Za-z]+ [A-Z]?\d+[A-Z]?$",
        "sentence": r"(\S+ ){5}",
    }.items()
}


def is_placeholder(text: str) -> bool:
    """Whether a cell only says that there is no value, as "Unknown", "N/A" and "-" do."""
    return len(text) < 40 and _PLACEHOLDER.fullmatch(text) is not None


def truth(text: str) -> bool | None:
    return _TRUTH.get(text.casefold())


def number(text: str) -> float | None:
    """The first number in a text. A lone comma before three digits groups thousands; otherwise it is a decimal mark."""
    found = NUMBER.search(text)
    if not found:
        return None
    *groups, last = re.split("[.,]", found[0])
    marks = re.findall("[.,]", found[0])
    if not marks or (len(last) == 3 and len(set(marks)) == 1 and (marks[0] == "," or len(marks) > 1)):
        return float("".join([*groups, last]))
    return float(f"{''.join(groups)}.{last}")


def shapes(values: Sequence[str]) -> list[float]:
    """The share of the values that has each written form, such as money, a date or a capitalised name."""
    return [sum(bool(shape.search(value[:80])) for value in values) / max(len(values), 1) for shape in _SHAPES.values()]
