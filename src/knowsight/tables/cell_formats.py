"""A workbook's cell as a spreadsheet shows it: 412 under the format 00000 is "00412"."""

import datetime as dt
import re
from decimal import ROUND_HALF_UP, Context, Decimal

_TOKEN = re.compile(r'"[^"]*"|\\.|[_*].|\[[^\]]*\]|general|am/pm|y+|m+|d+|h+|s+|e[+-]0+|.', re.IGNORECASE | re.DOTALL)
_DIGITS = ("0", "#", "?")
# A spreadsheet shows these in the reader's own order of day and month, which the file does not record.
_LOCAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm", "General": "yyyy-mm-dd"}


def displayed(value: object, pattern: str | None) -> str:
    """The text of a cell's value under its number format."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, pattern or "General")
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date(1900, 1, 1), value)
    if isinstance(value, dt.date):
        moment = value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
        return _moment(moment, _LOCAL_DATES.get(pattern or "General", pattern or ""))
    return str(value)


def _sections(pattern: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(pattern):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _literal(token: str) -> str:
    if len(token) == 1:
        return token
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    return {'"': token[1:-1], "\\": token[1:], "_": "", "*": "", "[": ""}.get(token[0], token)


def _number(value: float, pattern: str) -> str:
    sections = _sections(pattern)
    section = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    tokens = sections[section]
    sign = "-" if value < 0 and section == 0 else ""
    plain = str(abs(value)) if isinstance(value, int) else f"{abs(value):.15g}"
    places = [at for at, token in enumerate(tokens) if token in _DIGITS]
    if not places:
        return sign + "".join(plain if token.lower() in ("general", "@") else _literal(token) for token in tokens)
    if "/" in tokens or any(token[:2].lower() in ("e+", "e-") for token in tokens) or not Decimal(plain).is_finite():
        return sign + plain
    before, body, after = tokens[: places[0]], tokens[places[0] : places[-1] + 1], tokens[places[-1] + 1 :]
    if before[-1:] == ["."]:
        body.insert(0, before.pop())
    number = Decimal(plain) * 100 ** tokens.count("%")
    while after[:1] == [","]:
        number, after = number / 1000, after[1:]
    return sign + "".join([*map(_literal, before), _digits(number, body), *map(_literal, after)])


def _digits(number: Decimal, tokens: list[str]) -> str:
    point = tokens.index(".") if "." in tokens else len(tokens)
    left, right = tokens[:point], [token for token in tokens[point:] if token in _DIGITS][:30]
    rounded = number.quantize(Decimal(10) ** -len(right), ROUND_HALF_UP, Context(prec=400))
    whole, _, fraction = f"{rounded:f}".partition(".")
    fraction = fraction.rstrip("0").ljust(right.count("0"), "0")
    whole = whole.lstrip("0").zfill(left.count("0"))
    if "," in left:
        whole = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", whole)
    else:  # Digits fill their places from the right, around literals such as the dash of 000-0000.
        digits, shown = list(whole), ""
        for token in reversed(left):
            shown = ((digits.pop() if digits else "") if token in _DIGITS else _literal(token)) + shown
        whole = "".join(digits) + shown
    return f"{whole}.{fraction}" if fraction else whole


def _moment(moment: dt.datetime, pattern: str) -> str:
    tokens = _sections(pattern)[0]
    codes = [token.lower() for token in tokens]
    hour = (moment.hour - 1) % 12 + 1 if "am/pm" in codes else moment.hour
    names = {"yy": "%y", "mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A", "am/pm": "%p"}
    shown = []
    for at, code in enumerate(codes):
        if code in names:
            shown.append(moment.strftime(names[code]))
        elif code[0] in "ymdhs":
            earlier = [other[0] for other in codes[:at] if other[0] in "ymdhs"]
            later = [other[0] for other in codes[at + 1 :] if other[0] in "ymdhs"]
            minutes = earlier[-1:] == ["h"] or later[:1] == ["s"]
            parts = {"y": moment.year, "m": moment.minute if minutes else moment.month, "d": moment.day}
            shown.append(str({**parts, "h": hour, "s": moment.second}[code[0]]).zfill(min(len(code), 2)))
        else:
            shown.append(_literal(tokens[at]))
    return "".join(shown)
