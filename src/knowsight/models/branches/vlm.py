"""The pretrained branch: a frozen vision-language model proposes answers, and gives the likelihood of the others'."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from knowsight.files import digest
from knowsight.knowledge.view import Knowledge
from knowsight.models.base import PROPOSALS, Assets, Branch, BranchConfig, Needs, Query, Scores, Vocabulary
from knowsight.pretrained.blip import ADAPTERS, BLIP, Blip
from knowsight.pretrained.hub import Checkpoint, shared
from knowsight.pretrained.smolvlm import SmolVlm
from knowsight.pretrained.tree import AnswerTree
from knowsight.pretrained.weights import Weights
from knowsight.text import answer_key, concept_id


class VlmConfig(BranchConfig):
    kind: Literal["vlm"] = "vlm"
    checkpoint: str = BLIP
    """BLIP-VQA, SmolVLM, or a folder with a checkpoint of either's shape."""
    adapter: Literal["", "knowledge-1"] = ""
    """Tunes BLIP-VQA to questions that need knowledge. Other checkpoints run as they are."""
    side: int = Field(320, gt=0)
    """The photo is read as a square of this many pixels."""
    proposals: int = Field(4, gt=0)
    rounds: int = Field(4, gt=0)
    """The most decoder passes spent on looking for answers of its own."""
    skip_above: float = Field(1.0, ge=0, le=1)
    """Stay out of a question where an earlier pretrained branch gives its answer more probability than this."""
    memorised: tuple[str, ...] = ()
    """Splits whose answers it knows by heart. It sits them out in training, or the gate would trust it blindly."""

    @property
    def needs(self) -> Needs:
        return "pixels"

    def build(self, vocabulary: Vocabulary, assets: Assets, earlier: Mapping[str, Branch]) -> Branch:
        return VlmBranch(self, [name for name, branch in earlier.items() if isinstance(branch, VlmBranch)])


@shared
def _load(checkpoint: str, adapter: str) -> Blip | SmolVlm:
    if adapter and checkpoint == BLIP:
        return Blip(checkpoint, Weights(Checkpoint(checkpoint), "all", adapter=ADAPTERS[adapter]))
    return Blip(checkpoint) if Checkpoint(checkpoint).config()["model_type"] == "blip" else SmolVlm(checkpoint)


class _Opinion:
    """What the model makes of one question. For a data set's question it is stored, and only new answers cost time."""

    def __init__(self, config: VlmConfig, query: Query) -> None:
        self.config, self.query = config, query
        self.proposed: list[str] | None = None
        self.log_chances: dict[str, float] = {}
        if (store := query.scene.store) and query.scene.photo:
            settings = digest(config.side, config.proposals, config.rounds)[:8]
            self._entry = f"{Checkpoint(config.checkpoint).key}{config.adapter}-answers-{settings}"
            self._key = digest(query.scene.photo.digest, query.question)
            if stored := store.get(self._entry, self._key):
                self.proposed, self.log_chances = json.loads(stored["json"].numpy().tobytes())

    def logits(self, answers: Sequence[str]) -> Tensor:
        """The log-odds [n] that the model says each answer. The first call also finds its own answers."""
        missing = [answer for answer in dict.fromkeys(answers) if answer not in self.log_chances]
        if missing or self.proposed is None:
            self._consider(missing)
        chances = torch.tensor([self.log_chances[answer] for answer in answers]).clamp_max(-1e-3)
        return chances - (-chances.expm1()).log()

    @cached_property
    def _tree(self) -> AnswerTree:
        config = self.config
        return _load(config.checkpoint, config.adapter).read(self.query.scene, self.query.question, config.side)

    def _consider(self, answers: list[str]) -> None:
        model = _load(self.config.checkpoint, self.config.adapter)
        spelt = [model.spell(answer) for answer in answers]
        chances = self._tree.score(spelt)
        self.log_chances |= {
            answer: chance if tokens else -math.inf
            for answer, tokens, chance in zip(answers, spelt, chances, strict=True)
        }
        if self.proposed is None:
            found = self._tree.search(self.config.proposals, 0.5, self.config.rounds)
            own: dict[str, float] = {}
            for tokens, chance in zip(found, self._tree.score(found), strict=True):
                if any(map(str.isalnum, text := model.say(tokens))):
                    own.setdefault(text, chance)
            self.proposed = list(own)
            self.log_chances |= own
        if store := self.query.scene.store:
            data = bytearray(json.dumps([self.proposed, self.log_chances]).encode())
            store.put(self._entry, self._key, {"json": torch.frombuffer(data, dtype=torch.uint8)})


class VlmBranch(Branch):
    learns = False

    def __init__(self, config: VlmConfig, seniors: Sequence[str]) -> None:
        super().__init__()
        self.config, self.seniors = config, seniors

    def prepare(self, query: Query) -> Query:
        return query

    def forward(self, items: Sequence[Query], earlier: Mapping[str, Scores]) -> Scores:
        opinions = [
            None if self._spared(query, earlier, row) else _Opinion(self.config, query)
            for row, query in enumerate(items)
        ]
        answers, logits, proposed = [], [], []
        for row, opinion in enumerate(opinions):
            texts: list[str] = []
            values, own = torch.empty(0), list(items[row].choices)
            if opinion:
                others = [*own, *(text for scores in earlier.values() for text in scores.proposals(row, PROPOSALS))]
                opinion.logits(others)
                own = own or opinion.proposed or []
                texts, values = _best_spellings(spellings := [*own, *others], opinion.logits(spellings))
            answers.append(_with_capitals(texts, items[row].knowledge))
            logits.append(values if texts else torch.tensor([-torch.inf]))
            proposed.append(own)

        def judge(row: int, texts: Sequence[str]) -> Tensor:
            opinion = opinions[row]
            return opinion.logits(texts) if opinion else torch.full((len(texts),), -torch.inf)

        table, questions = pad_sequence(logits, True, -torch.inf), [query.question for query in items]
        return Scores(answers, table, proposed=proposed, questions=questions, judge=judge)

    def _spared(self, query: Query, earlier: Mapping[str, Scores], row: int) -> bool:
        if query.origin in self.config.memorised:
            return True
        return any(earlier[name].logits[row].max().sigmoid() > self.config.skip_above for name in self.seniors)


def _with_capitals(texts: Sequence[str], knowledge: Knowledge) -> list[str]:
    """The models answer in lower case; the graph knows which answers are names."""
    names = knowledge.names([concept_id(text) for text in texts])
    return [name if name.lower() == text else text for text, name in zip(texts, names, strict=True)]


def _best_spellings(texts: Sequence[str], logits: Tensor) -> tuple[list[str], Tensor]:
    """Each answer once, in the spelling that the model likes best."""
    best: dict[str, int] = {}
    for at in logits.argsort(descending=True, stable=True).tolist():
        best.setdefault(answer_key(texts[at]), at)
    return [texts[at] for at in best.values()], logits[list(best.values())]
