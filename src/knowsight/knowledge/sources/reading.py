"""What the readers share: numbered lines, and an account of the ones that gave no fact."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO

from knowsight.errors import KnowsightError, TooLargeError

MAX_LINE = 16 * 2**20
Statement = tuple[str, str, str, float]
"""Head, relation, tail and weight, as the source has them."""
Row = tuple[int, Statement]
"""A statement and its line, which is 0 in a file that is not made of lines."""


@dataclass
class Report:
    """How one file was read."""

    file: str
    format: str
    facts: int = 0
    left_out: int = 0
    """Sound records that are no use here, such as other languages, links and a thing related to itself."""
    bad: int = 0
    first_bad: list[str] = field(default_factory=list)

    def add_bad(self, place: object, error: Exception) -> None:
        self.bad += 1
        if len(self.first_bad) < 10:
            problem = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:100]
            self.first_bad.append(f"{self.file}:{place}: {problem}")

    def __str__(self) -> str:
        summary = f"{self.file} ({self.format}): {self.facts:,} facts, {self.left_out:,} left out, {self.bad:,} bad"
        more = [f"and {self.bad - len(self.first_bad):,} more"] if self.bad > len(self.first_bad) else []
        return "\n  ".join([summary, *self.first_bad, *more])


BAD_RECORD = (ValueError, KeyError, IndexError, TypeError, AttributeError, OverflowError, RecursionError)


def lines(file: IO[bytes], report: Report) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers and their line ends."""
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace")
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
        if len(line) == MAX_LINE:
            raise TooLargeError(f"{report.file}:{number} is over the limit of {MAX_LINE // 2**20} MB a line")
        if not line.isspace():
            yield number, line


def parse_lines(
    numbered: Iterable[tuple[int, str]], parse: Callable[[str], Statement | None], report: Report
) -> Iterator[Row]:
    """Apply `parse`, which returns None to leave a line out and raises for a bad one.

    A bad last line with no line end is where a download stopped, so the file is refused.
    """
    for number, line in numbered:
        try:
            statement = parse(line)
            if statement and "\ufffd" in line:
                raise ValueError("not UTF-8 text")
        except BAD_RECORD as error:
            if not line.endswith("\n"):
                raise KnowsightError(f"{report.file} is cut off in line {number}: download it again") from error
            report.add_bad(number, error)
            continue
        if statement:
            yield number, statement
        else:
            report.left_out += 1


def text_of(value: object) -> str:
    """A JSON value that must be text or a number."""
    if not isinstance(value, str | int | float):
        raise TypeError(f"{value!r} is not text")
    return str(value)
