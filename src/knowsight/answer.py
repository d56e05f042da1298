"""An answer with its evidence: the one shape that the library, the command line and the server return."""

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from knowsight.perception.photos import Photo

Status = Literal["answered", "not_recorded", "unknown_thing", "ambiguous"]
Triple = tuple[str, str, str]
Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the upright photo's width and height."""


@dataclass(frozen=True)
class Fact:
    """One statement, and where it is written down (such as `drinks.csv:12`)."""

    head: str
    relation: str
    tail: str
    source: str = ""

    @property
    def triple(self) -> Triple:
        return self.head, self.relation, self.tail


@dataclass(frozen=True)
class FactPath:
    """Facts in order from a thing seen or mentioned to the answer. A fact may be walked from tail to head."""

    share: float
    facts: tuple[Fact, ...]


@dataclass(frozen=True)
class Seen:
    """A concept recognised in the photo."""

    concept: str
    confidence: float
    box: Box | None = None


@dataclass(frozen=True)
class Alternative:
    """Another answer that was weighed. One from the user's facts names its source."""

    answer: str
    confidence: float
    source: str | None = None


@dataclass(frozen=True)
class Step:
    """One step of the neural modules: the strongest module, the words it read and the regions it attended to."""

    module: str
    weight: float
    words: tuple[str, ...]
    regions: tuple[Seen, ...]


@dataclass(frozen=True)
class Answer:
    """docs/explanations.md describes each field."""

    answer: str | None
    confidence: float
    status: Status = "answered"
    alternatives: tuple[Alternative, ...] = ()
    decided_by: Literal["facts", "model"] = "model"
    branches: dict[str, float] = field(default_factory=dict)
    branch_answers: dict[str, tuple[Alternative, ...]] = field(default_factory=dict)
    seen: tuple[Seen, ...] = ()
    paths: tuple[FactPath, ...] = ()
    steps: tuple[Step, ...] = ()
    question: str = ""
    photo: "Photo | None" = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values. `steps`, `box` and an alternative's `source` appear only where there is one."""
        shown = {name: value for name, value in vars(self).items() if name != "photo" and (name != "steps" or value)}
        return {name: _plain(value) for name, value in shown.items()}

    def to_html(self) -> str:
        """The explanation as one page that works offline."""
        from knowsight.explanation.view import page

        return page(self)

    def _repr_html_(self) -> str:
        from knowsight.explanation.view import fragment

        return fragment(self)


def _plain(value: Any) -> Any:
    if hasattr(value, "__dataclass_fields__"):
        value = asdict(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return value
