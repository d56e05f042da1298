"""The paths branch: an answer's evidence is the sum over the paths of one or two facts that reach it.

    evidence(answer) = sum over its paths of exp(score(path)),    logit(answer) = log evidence(answer)

So each path's share is exact. A path is scored from the question and from the *text* of its concepts and
relations. No parameter belongs to a concept or a relation, so new facts need no training.

With `judged`, a critic then reads the best paths. Only those that bear on the question stay in the sum.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from knowsight.answer import FactPath
from knowsight.knowledge.view import Steps
from knowsight.models.base import SHOWN, Assets, Branch, BranchConfig, Credits, Evidence, Query, Scores, Vocabulary
from knowsight.models.branches.reading import Summariser, padded
from knowsight.models.paths.critic import Offer, critic
from knowsight.models.paths.lexicon import Lexicon, answer_id
from knowsight.models.paths.neighbourhood import (
    START_FEATURES,
    STEP_FEATURES,
    Neighbourhood,
    neighbourhood,
    select,
    step_features,
)
from knowsight.models.paths.walks import Paths, by_walk, join, judge
from knowsight.pretrained.minilm import MINILM, text_encoder
from knowsight.text import key_id

_PRIOR = -7.0
_VIEWS = 3


class PathsConfig(BranchConfig):
    kind: Literal["paths"] = "paths"
    encoder: str = MINILM
    width: int = Field(192, gt=0)
    dropout: float = Field(0.2, ge=0, lt=1)
    forward_facts: int = Field(128, gt=0)
    """The cap on facts followed from a start, head to tail, in each graph."""
    backward_facts: int = Field(32, ge=0)
    continued: int = Field(4, ge=0)
    """How many of the best first steps are followed by a second, under a quarter of those caps."""
    echoes: int = Field(24, ge=0)
    """How many phrases next to a thing seen, which the question repeats in its own words, also start paths."""
    candidates: int = Field(48, gt=0)
    invented: float = Field(0.08, ge=0, lt=1)
    """In training, the share of ends and relations whose text is swapped, so that the graph must be read."""
    judged: int = Field(0, ge=0)
    """How many of the best paths the critic reads once trained; all others are dropped. With 0, every path counts."""
    shown_above: float = Field(0.02, ge=0, le=1)
    """Unjudged paths that give an answer less probability than this explain nothing, unless they decided it."""

    def build(self, vocabulary: Vocabulary, assets: Assets, earlier: Mapping[str, Branch]) -> Branch:
        return PathsBranch(self)


@dataclass(frozen=True)
class _Trace:
    """All paths, and the G pairs of question and answer that they reach."""

    paths: Paths
    row: np.ndarray
    answer: np.ndarray
    logits: Tensor


@dataclass(frozen=True)
class _Question:
    """What a batch's questions look for."""

    words: Tensor  # [B, n, E]
    start: Tensor  # [B, views, E]
    relation: Tensor  # [B, 2 directions, views, W]
    end: Tensor  # [B, views, E]
    mix: Tensor  # [B, hidden], the question's say in how a step's features combine


class PathsBranch(Branch):
    uses_graph = True

    def __init__(self, config: PathsConfig) -> None:
        super().__init__()
        self.config, self.lexicon = config, Lexicon(text_encoder(config.encoder))
        size, width, hidden = text_encoder(config.encoder).width, config.width, 32
        self.embedding_width = width
        self.summarise = Summariser(size, width, config.dropout)
        self.start_query = nn.Linear(width, size)
        self.relation_query = nn.Linear(2 * width, 2 * _VIEWS * 64)
        self.end_query = nn.Linear(2 * width, size)
        self.mix = nn.Linear(width, hidden)
        self.relation = nn.Sequential(nn.Linear(size, 64), nn.LayerNorm(64))
        self.start = nn.Sequential(nn.Linear(START_FEATURES + 4, hidden), nn.GELU(), nn.Linear(hidden, 4))
        self.step = nn.Linear(STEP_FEATURES + _VIEWS + 8, hidden)
        self.out = nn.Linear(hidden, 2)
        self.direct = nn.Linear(self.step.in_features, 2, bias=False)
        nn.init.zeros_(self.direct.weight)
        self.pool = nn.Linear(size, width)
        self.dropout = nn.Dropout(config.dropout)

    def prepare(self, query: Query) -> Neighbourhood:
        config = self.config
        return neighbourhood(query, config.encoder, config.forward_facts, config.backward_facts, config.echoes)

    def forward(self, items: Sequence[Neighbourhood], earlier: Mapping[str, Scores]) -> Scores:
        with torch.autocast(self.device.type, enabled=False):
            asked, scene, _ = self.summarise([item.reading for item in items])
            question = self._look_for(items, self.dropout(F.gelu(asked)), self.dropout(scene))
            starts = self._score_starts(items, question)
            offsets = np.cumsum([0, *(len(item.starts) for item in items)])
            steps = [item.steps for item in items]
            origin = np.concatenate([part.start + offset for part, offset in zip(steps, offsets, strict=False)])
            context = starts.index_select(0, self._tensor(origin))
            first, onward = self._score_steps(items, question, steps, [item.step_features for item in items], context)
            paths = join(first, self._second_steps(items, question, first, onward, context))
            if self.config.judged and not self.training:
                paths = judge(items, paths, self.config.judged)
            return self._sum(items, paths, asked)

    def loss(self, scores: Scores, credits: Sequence[Credits]) -> Tensor:
        """Over all answers in reach: cross-entropy with their credit, and a softmax loss that ranks them."""
        trace: _Trace = scores.trace
        targets = np.zeros(len(trace.row), np.float32)
        bounds = np.searchsorted(trace.row, np.arange(len(credits) + 1))
        for row, earned in enumerate(credits):
            span = slice(bounds[row], bounds[row + 1])
            for key, credit in earned.items():
                targets[span][trace.answer[span] == key_id(key)] = credit
        wanted, rows = self._tensor(targets), self._tensor(trace.row)
        ranking = -(wanted * (trace.logits - _log_sum(trace.logits, rows, len(credits))[rows])).sum()
        pointwise = F.binary_cross_entropy_with_logits(trace.logits, wanted, reduction="sum")
        return (0.25 * pointwise + ranking) / len(credits)

    def explain(self, item: Neighbourhood, scores: Scores, row: int, answer: str) -> Evidence:
        paths: Paths = scores.trace.paths
        own = np.flatnonzero((paths.row == row) & (paths.answer == answer_id(answer)))
        values = paths.score.detach().cpu().double()[own]
        shares = by_walk(paths.facts[own], values.softmax(0).numpy())
        found = tuple(FactPath(share, tuple(map(item.knowledge.fact, walk))) for walk, (share, _) in shares.items())
        symbols, best, evidence = item.reading.symbols, found[:SHOWN], values.exp().sum().item()
        if paths.bearing is not None:
            chances = [paths.bearing[own[at]] for _, at in shares.values()]
        elif evidence / (1 + evidence) < self.config.shown_above:
            chances = [0.0] * len(best)
        elif self.config.encoder == MINILM:
            offers = [Offer(answer, [fact.triple for fact in path.facts], path.share * evidence) for path in best]
            chances = critic()(item.question, symbols, offers)
        else:
            chances = []
        return Evidence(symbols, found, bearing=dict(zip(best, chances, strict=False)))

    def _look_for(self, items: Sequence[Neighbourhood], asked: Tensor, scene: Tensor) -> _Question:
        words, _ = padded([item.words for item in items], self.device)
        gist = F.normalize(words.sum(1), dim=-1)
        symbols = F.normalize(padded([item.reading.symbol_vectors for item in items], self.device)[0].sum(1), dim=-1)
        both = torch.cat([asked, scene], 1)
        return _Question(
            words=words,
            start=torch.stack([self.start_query(asked), 3 * gist, 3 * symbols], 1),
            relation=self.relation_query(both).view(len(items), 2, _VIEWS, -1) / 8,
            end=torch.stack([self.end_query(both), 3 * gist], 1),
            mix=self.mix(asked),
        )

    def _score_starts(self, items: Sequence[Neighbourhood], question: _Question) -> Tensor:
        """[S, 5]: how well each start fits its question, three values that its steps may use, and zero facts so far."""
        ids, start_at = np.unique(np.concatenate([item.starts for item in items]), return_inverse=True)
        vectors = self.lexicon.concepts(ids, items[0].knowledge)[0].to(self.device)
        rows, at = self._tensor(_rows([len(item.starts) for item in items])), self._tensor(start_at)
        fits = _pick(question.start @ vectors.T, rows, at)
        overlap = (question.words[rows] @ vectors[at, :, None]).amax(1)
        features = self._tensor(np.concatenate([item.start_features for item in items]))
        scores = self.start(torch.cat([features, fits, 2 * overlap], 1))
        return F.pad(scores, (0, 1)) + F.pad(fits[:, :1] + 2 * features[:, 2:3], (0, 4))

    def _score_steps(
        self,
        items: Sequence[Neighbourhood],
        question: _Question,
        steps: Sequence[Steps],
        features: Sequence[np.ndarray],
        context: Tensor,
    ) -> tuple[Paths, Tensor]:
        """Paths that end with these steps, and the score [P] for going on from them instead.

        `context` [P, 5] describes the way so far, as `_score_starts` does. Questions meet each
        distinct text in one matrix product, so a path itself costs only a few scalars.
        """
        joined, knowledge = Steps(*map(np.concatenate, zip(*steps, strict=True))), items[0].knowledge
        row = _rows([len(part.end) for part in steps])
        rows = self._tensor(row)
        ends, end_at = np.unique(joined.end, return_inverse=True)
        end_vectors, answers = self.lexicon.concepts(ends, knowledge)
        end = _pick(question.end @ self._invent(end_vectors, 1).T, rows, self._tensor(end_at))

        relations, relation_at = np.unique(joined.relation, return_inverse=True)
        vectors, at = self._invent(self.lexicon.relations(relations, knowledge), 0.3), self._tensor(relation_at)
        by_direction = (question.relation @ self.relation(vectors * vectors.shape[1] ** 0.5).T).flatten(0, 1)
        relation = _pick(by_direction, 2 * rows + self._tensor(joined.backward), at)
        overlap = _pick((question.words @ vectors.T).amax(1, keepdim=True), rows, at)

        parts = [self._tensor(np.concatenate(features)).float(), relation, 2 * overlap, end, context[:, 1:]]
        described = torch.cat([*parts, context[:, :1] / 3], 1)
        hidden = self.step(described) + question.mix.index_select(0, rows)
        stop, onward = (self.out(F.relu(hidden)) + self.direct(described)).unbind(1)
        stop = stop + context[:, 0] + relation[:, 0] + end[:, 0] + _PRIOR
        facts = np.stack([np.full(len(row), -1), joined.fact], 1)
        return Paths(row, facts, joined.end, answers[end_at], stop), onward + context[:, 0] + relation[:, 1]

    def _second_steps(
        self, items: Sequence[Neighbourhood], question: _Question, first: Paths, onward: Tensor, context: Tensor
    ) -> Paths:
        """Go on from each question's best first steps, to concepts that are not starts in their own right."""
        config, ranking = self.config, onward.detach().cpu().numpy()
        bounds = np.searchsorted(first.row, np.arange(len(items) + 1))
        steps, features, parents = [], [], []
        for item, begin, stop in zip(items, bounds, bounds[1:], strict=False):
            fresh = np.flatnonzero(~item.step_features[:, 4:6].any(1))
            best = fresh[np.argsort(-ranking[begin:stop][fresh], kind="stable")[: config.continued]]
            more = item.knowledge.steps(item.steps.end[best], config.forward_facts // 4, config.backward_facts // 4)
            via = best[more.start]
            kept = (more.end != item.starts[item.steps.start[via]]) & (more.end != item.steps.end[via])
            steps.append(select(more, kept))
            features.append(step_features(steps[-1], item.starts, item.start_features, item.steps))
            parents.append(begin + via[kept])
        parent = np.concatenate(parents)
        at = self._tensor(parent)
        so_far = F.pad(torch.cat([onward[at, None] - 1, context[at, 1:4]], 1), (0, 1), value=1.0)
        second, _ = self._score_steps(items, question, steps, features, so_far)
        second.facts[:, 0] = first.facts[parent, 1]
        return second

    def _sum(self, items: Sequence[Neighbourhood], paths: Paths, asked: Tensor) -> Scores:
        """Add up the paths to each answer, and list each question's best answers."""
        answers, answer_at = np.unique(paths.answer, return_inverse=True)
        pairs, one, group = np.unique(paths.row * len(answers) + answer_at, return_index=True, return_inverse=True)
        logits = _log_sum(paths.score, self._tensor(group), len(pairs))
        trace = _Trace(paths, paths.row[one], paths.answer[one], logits)
        bounds, values = np.searchsorted(trace.row, np.arange(len(items) + 1)), logits.detach().cpu().numpy()
        listed = []
        for item, begin, stop in zip(items, bounds, bounds[1:], strict=False):
            order = begin + np.argsort(-values[begin:stop], kind="stable")
            chosen = (
                np.isin(trace.answer[order], [answer_id(choice) for choice in item.choices]) if item.choices else False
            )
            listed.append(order[(np.arange(len(order)) < self.config.candidates) | chosen])
        columns = np.full((len(items), max(1, *map(len, listed))), len(pairs))
        for row, kept in enumerate(listed):
            columns[row, : len(kept)] = kept
        table = F.pad(logits, (0, 1), value=-torch.inf)[self._tensor(columns)]

        ids, at = np.unique(np.append(paths.end[one], 0)[columns], return_inverse=True)
        names, at = items[0].knowledge.names(ids), at.reshape(columns.shape)
        texts = [[names[index] for index in at[row, : len(kept)].tolist()] for row, kept in enumerate(listed)]
        vectors = self.lexicon.concepts(ids, items[0].knowledge)[0].to(self.device)[self._tensor(at)]
        embedding = asked + self.pool((table.detach().sigmoid()[:, None] @ vectors)[:, 0] * vectors.shape[-1] ** 0.5)
        return Scores(texts, table, embedding, trace=trace)

    def _invent(self, vectors: Tensor, rate: float) -> Tensor:
        """In training, give some texts another's vector, as if a user had made the name up."""
        if self.training and len(vectors):
            swapped = torch.rand(len(vectors)) < rate * self.config.invented
            vectors[swapped] = vectors[torch.randint(len(vectors), (int(swapped.sum()),))]
        return vectors.to(self.device)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)


def _rows(counts: Sequence[int]) -> np.ndarray:
    return np.repeat(np.arange(len(counts)), counts)


def _pick(table: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """[P, views] from a table [B, views, n]."""
    _, views, width = table.shape
    at = (rows[:, None] * views + torch.arange(views, device=rows.device)) * width + columns[:, None]
    return table.flatten().index_select(0, at.flatten()).view(len(rows), views)


def _log_sum(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """log(sum(exp(values))) within each of `count` groups."""
    top = values.new_full((count,), -1e9).scatter_reduce(0, groups, values.detach(), "amax")
    return values.new_zeros(count).index_add(0, groups, (values - top[groups]).exp()).clamp_min(1e-30).log() + top
