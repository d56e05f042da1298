"""From one request's fields to its answer."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Literal

from fastapi import HTTPException, UploadFile
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from knowsight.answer import Answer, Fact, Triple
from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError
from knowsight.perception.photos import Photo
from knowsight.perception.scene import Scene
from knowsight.server.edits import Edit
from knowsight.tables.user_facts import Upload

if TYPE_CHECKING:
    from knowsight.answerer import Knowsight

ADDED = "added by you"
"""The source of a fact that came as an edit."""
KEPT_VIEWS = 4
"""How many sets of uploaded facts stay read, so that asking again does not read them again."""
Files = tuple[tuple[str, bytes], ...]
_EDITS = TypeAdapter(list[Edit])


class Question(BaseModel):
    """The options of `knowsight ask`, with files as uploads."""

    model_config = ConfigDict(extra="forbid")

    question: str = Field(description="What to ask.")
    photo: UploadFile | None = Field(None, description="The photo.")
    example: int | None = Field(None, ge=0, description="In place of a photo: that of a question from /api/random.")
    facts: list[UploadFile] = Field([], description="Tables or triples, used for this request alone.")
    photos: list[UploadFile] = Field([], description="Example photos for those tables, named by the rows' ids.")
    without: list[str] = Field([], description="Facts to switch off, each as HEAD|RELATION|TAIL.")
    edits: str = Field("[]", description="A JSON list of facts to add or switch off, as /api/edits takes them.")
    about: str | None = Field(None, description="The id of the row that the photo shows.")
    facts_only: bool = Field(False, description="Decline all that the user's facts do not answer.")
    format: Literal["json", "html", "editable"] = Field(
        "json", description="`html` is the offline page; `editable` is the piece that the server's own page shows."
    )

    def edited(self, state: str) -> list[Triple]:
        try:
            return [edit.triple for edit in _EDITS.validate_json(self.edits) if edit.state == state]
        except ValidationError as error:
            first = error.errors()[0]
            raise HTTPException(422, f"{'.'.join(map(str, ('edits', *first['loc'])))}: {first['msg']}") from error


class Desk:
    """Answers each request from the server's facts and that request's own. Uploads never change the shared guide."""

    def __init__(self, guide: "Knowsight", examples: Sequence[Example]) -> None:
        self.guide = guide
        self.examples = examples
        self._view = lru_cache(KEPT_VIEWS)(self._make_view)

    def answer(self, question: Question) -> Answer:
        scene = self._photo(question)
        tables, photos = _files(question.facts, "facts.csv"), _files(question.photos, "photo.jpg")
        added = tuple(Fact(*triple, ADDED) for triple in question.edited("on"))
        try:
            self.guide.refresh()
        except (KnowsightError, OSError) as error:
            raise HTTPException(503, f"the server's facts changed and cannot be read: {error}") from error
        guide = self._view(tables, photos, added)
        guide.refresh()
        without: list[str | Triple] = [*question.without, *question.edited("off")]
        return guide.ask(
            scene, question.question, without=without, about=question.about, facts_only=question.facts_only
        )

    def _make_view(self, tables: Files, photos: Files, added: tuple[Fact, ...]) -> "Knowsight":
        if added:
            return self._view(tables, photos, ()).with_facts(added)
        if photos and not tables:
            raise KnowsightError("example photos need a table in the same request")
        return self.guide.with_facts([Upload(*table, dict(photos)) for table in tables]) if tables else self.guide

    def _photo(self, question: Question) -> Photo | Scene:
        if question.photo and question.example is None:
            return Photo(question.photo.file.read(), _name(question.photo, "the photo"))
        if question.photo or question.example is None:
            raise HTTPException(422, "photo: send one file in this field, or else an `example` number")
        if question.example >= len(self.examples):
            raise HTTPException(422, f"example: the server has {len(self.examples)} examples, counted from 0")
        return self.guide.query(self.examples[question.example]).scene


def _files(uploads: Sequence[UploadFile], otherwise: str) -> Files:
    return tuple((_name(upload, otherwise), upload.file.read()) for upload in uploads)


def _name(upload: UploadFile, otherwise: str) -> str:
    """A label for messages and sources, on one line and without folders. It is never used as a path."""
    return " ".join(PureWindowsPath(upload.filename or "").name.split()) or otherwise
