"""The facts that a visitor added or switched off, and the CSV file that keeps them."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import BaseModel, StringConstraints

from knowsight.answer import Triple

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_FORMULA = re.compile(r"[=+\-@]")
_NUMBER = re.compile(r"[+-]\d+([.,]\d+)?")


class Edit(BaseModel):
    """A fact that is added (`on`) or switched off (`off`)."""

    head: Text
    relation: Text
    tail: Text
    state: Literal["on", "off"] = "on"

    @property
    def triple(self) -> Triple:
        return self.head, self.relation, self.tail


def to_csv(edits: Iterable[Edit]) -> bytes:
    """A file that `--facts` reads. Its byte-order mark tells Excel that it is UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(Edit.model_fields)
    writer.writerows([*map(_as_text, edit.triple), edit.state] for edit in edits)
    return text.getvalue().encode("utf-8-sig")


def _as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return "'" + cell if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
