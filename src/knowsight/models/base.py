"""The contract between branches, fusions and everything that runs them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from knowsight.answer import FactPath, Seen, Step
from knowsight.datasets.example import Example
from knowsight.knowledge.view import Knowledge
from knowsight.perception.scene import Scene
from knowsight.text import answer_key

Credits = Mapping[str, float]
"""The credit, 0 to 1, that each right answer to one question earns, by `text.answer_key`."""

PROPOSALS = 7
"""How many of its best answers a trained branch puts before the pretrained ones and the score gate."""

SHOWN = 5
"""How many answers of each branch, and how many paths, an answer carries."""

Needs = Literal["labels", "pixels", "regions"]


@dataclass(frozen=True)
class Query:
    """One question, with all that may be used to answer it."""

    question: str
    scene: Scene
    knowledge: Knowledge
    choices: tuple[str, ...] = ()
    """Answers that a branch with an open vocabulary should score besides its own candidates."""
    origin: str = ""
    """`Example.origin`, in training only."""


class Vocabulary:
    """A fixed list of answers, in their natural spelling and distinct by `text.answer_key`."""

    def __init__(self, answers: Sequence[str]) -> None:
        self.answers = list(answers)
        self.index = {answer_key(answer): at for at, answer in enumerate(answers)}

    def __len__(self) -> int:
        return len(self.answers)

    def targets(self, credits: Sequence[Credits]) -> Tensor:
        """[questions, answers] soft targets."""
        targets = torch.zeros(len(credits), len(self))
        for row, earned in enumerate(credits):
            for key, credit in earned.items():
                if key in self.index:
                    targets[row, self.index[key]] = credit
        return targets


@dataclass
class Scores:
    """A branch's or a fusion's candidates for a batch of B questions."""

    answers: Sequence[Sequence[str]]
    """Each question's candidates. With a fixed vocabulary, that one list B times."""
    logits: Tensor
    """[B, C] log-odds that a candidate is right; -inf for padding, and for answers that are out of reach."""
    embedding: Tensor | None = None
    """[B, D], for later branches and the embedding gate."""
    weights: Tensor | None = None
    """From a fusion: [B, C, branches], each branch's weight in each candidate, adding up to 1."""
    trace: Any = None
    """Whatever the maker's `explain` or `loss` wants back."""
    proposed: Sequence[Sequence[str]] | None = None
    """From a branch that also scores the others' candidates: those that it puts forward itself."""
    questions: Sequence[str] = ()
    """The questions' text, for a fusion that sets candidates against it."""
    judge: Callable[[int, Sequence[str]], Tensor] | None = None
    """From a branch that can score any text: the logits of further answers to the question in a row."""

    def proposals(self, row: int, count: int) -> Sequence[str]:
        """The answers that the maker puts forward: its own choice of them, else its best that stand any chance."""
        if self.proposed:
            return self.proposed[row]
        best = self.top(row, count)
        return [text for text, chance in best if chance >= best[0][1] / 30]

    def top(self, row: int, count: int) -> list[tuple[str, float]]:
        """One question's best candidates with their probabilities."""
        values, columns = self.logits[row].float().topk(min(count, self.logits.shape[1]))
        best = zip(columns.tolist(), values.sigmoid().tolist(), values.isfinite().tolist(), strict=True)
        return [(self.answers[row][column], chance) for column, chance, finite in best if finite]


@dataclass(frozen=True)
class Evidence:
    """What one branch can show for an answer."""

    seen: tuple[Seen, ...] = ()
    paths: tuple[FactPath, ...] = ()
    """All paths that the computation used, best first. The answer keeps the strongest five."""
    steps: tuple[Step, ...] = ()
    bearing: Mapping[FactPath, float] = field(default_factory=dict)
    """The chance that each of the best paths bears on the question, where the branch can tell."""


@dataclass(frozen=True)
class TrainingData:
    """What a branch may look at to size itself. It holds no validation or test question."""

    examples: Sequence[Example]
    query: Callable[[Example], Query]
    vocabulary: Vocabulary
    knowledge: Knowledge


@dataclass
class Assets:
    """What a branch derived from the training data, such as a word list or a pruned graph. Saved with the model."""

    values: dict[str, Any] = field(default_factory=dict)
    """JSON values."""
    tensors: dict[str, Tensor] = field(default_factory=dict)


class Config(BaseModel):
    """Settings that are saved with a model and that `--set` can change."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class BranchConfig(Config):
    """A subclass declares `kind: Literal["name"] = "name"`; a built-in one lives in `branches/<name>.py`."""

    kind: str

    @property
    def needs(self) -> Needs:
        """What a question must come with: labels (given, or else seen in the pixels), pixels, or regions."""
        return "labels"

    def takes(self, example: Example) -> bool:
        """Whether the branch has all that it needs for a question whose photo is not on disk."""
        return self.needs == "labels" and example.labels is not None

    def derive(self, data: TrainingData) -> Assets:
        """Runs once, before training. It does not run where a model is loaded or started from another."""
        return Assets()

    def build(self, vocabulary: Vocabulary, assets: Assets, earlier: Mapping[str, "Branch"]) -> "Branch":
        """Make the branch. All in its `state_dict` is saved, so frozen pretrained models stay out of it."""
        raise NotImplementedError


class Branch(nn.Module):
    """One way to score answers. Branches run in order, and a later one may read the earlier ones' scores."""

    uses_graph: ClassVar[bool] = False
    """Whether its scores rest on facts. An answer is decided by facts if it differs without such branches."""
    learns: ClassVar[bool] = True
    """False for a frozen branch, which runs only once the others are trained."""
    embedding_width: int = 0

    def start_training(self) -> None:
        """Load pretrained starting weights. It runs before a fresh training only, never when a model is opened."""

    def prepare(self, query: Query) -> Any:
        """The work on one question that needs no trained weight. The trainer keeps the result where it fits."""
        raise NotImplementedError

    def forward(self, items: Sequence[Any], earlier: Mapping[str, Scores]) -> Scores:
        """Score a batch of prepared questions. Items are on the CPU: move them to `self.device`."""
        raise NotImplementedError

    def loss(self, scores: Scores, credits: Sequence[Credits]) -> Tensor:
        """This branch's own loss, averaged over the questions."""
        raise NotImplementedError

    def explain(self, item: Any, scores: Scores, row: int, answer: str) -> Evidence:
        """The evidence that `forward` used for `answer`, which may be another branch's candidate."""
        return Evidence()

    @property
    def device(self) -> torch.device:
        return next(self.parameters(), torch.empty(0)).device


def vqa_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Binary cross-entropy against soft scores, summed over the answers in reach and averaged over questions."""
    reachable = logits.isfinite()
    losses = nn.functional.binary_cross_entropy_with_logits(
        logits.float().masked_fill(~reachable, 0), targets.to(logits.device), reduction="none"
    )
    return (losses * reachable).sum() / len(logits)


class FusionConfig(Config):
    """As `BranchConfig`; a built-in one lives in `fusions/<kind>.py`."""

    kind: str

    def build(self, vocabulary: Vocabulary, branches: Mapping[str, Branch]) -> "Fusion":
        raise NotImplementedError


class Fusion(nn.Module):
    """Joins the branches' scores into the model's."""

    stacked: ClassVar[bool] = False
    """True to be fitted after the branches, on questions that they never saw; False to be trained with them."""

    def forward(self, scores: Mapping[str, Scores]) -> Scores:
        """`weights` follows the order of `scores`. Branches that use the graph may be left out of `scores`."""
        raise NotImplementedError

    def prepare(self, scores: Mapping[str, Scores]) -> list[Any]:
        """For a stacked fusion: what it reads of each question, so that the trainer runs the branches only once."""
        raise NotImplementedError

    def fuse(self, items: Sequence[Any]) -> Scores:
        """For a stacked fusion: `forward`, from prepared questions."""
        raise NotImplementedError

    def loss(self, fused: Scores, credits: Sequence[Credits]) -> Tensor | None:
        """What the fusion adds to the sum of the branches' own losses."""
        return None
