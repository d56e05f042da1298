"""A model: branches and a fusion, and the answer that their scores amount to."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn

from knowsight.answer import Alternative, Answer
from knowsight.datasets.example import Example
from knowsight.knowledge.view import Knowledge
from knowsight.models.base import SHOWN, Assets, Branch, Query, Scores, Vocabulary
from knowsight.models.recipe import Recipe
from knowsight.models.shown import shown_paths
from knowsight.perception.scene import Scene
from knowsight.perception.store import FeatureStore
from knowsight.text import answer_key


@dataclass(frozen=True)
class Run:
    """One batch's way through the model, by branch name."""

    items: dict[str, list[Any]]
    scores: dict[str, Scores]
    fused: Scores


class Model(nn.Module):
    calibration: Tensor
    """Slope and offset from a fused logit to the log-odds of the credit that the answer can expect."""

    def __init__(self, recipe: Recipe, vocabulary: Vocabulary, assets: Mapping[str, Assets]) -> None:
        super().__init__()
        self.recipe, self.vocabulary, self.assets = recipe, vocabulary, dict(assets)
        built: dict[str, Branch] = {}
        for name, config in recipe.branches.items():
            built[name] = config.build(vocabulary, assets.get(name, Assets()), dict(built))
        self.branches: Mapping[str, Branch] = nn.ModuleDict(built)  # type: ignore[assignment]
        self.fusion = recipe.fusion.build(vocabulary, built)
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    def prepare(self, query: Query, names: Collection[str] | None = None) -> dict[str, Any]:
        """Each branch's item for one question, or only the named branches'."""
        return {name: self.branches[name].prepare(query) for name in (self.branches if names is None else names)}

    def forward(self, prepared: Sequence[Mapping[str, Any]]) -> dict[str, Scores]:
        """The scores of the branches that were prepared, each having seen the earlier ones'."""
        scores: dict[str, Scores] = {}
        for name in prepared[0]:
            scores[name] = self.branches[name]([items[name] for items in prepared], dict(scores))
        return scores

    @torch.no_grad()
    def run(self, queries: Sequence[Query]) -> Run:
        """Score questions that share their graphs."""
        prepared = [self.prepare(query) for query in queries]
        scores = self(prepared)
        return Run({name: [items[name] for items in prepared] for name in scores}, scores, self.fusion(scores))

    def answer(self, queries: Sequence[Query]) -> list[Answer]:
        batches = (list(group) for _, group in groupby(queries, lambda query: query.knowledge.graphs))
        return [answer for batch in batches for answer in self.conclude(batch, self.run(batch))]

    @torch.no_grad()
    def conclude(self, queries: Sequence[Query], run: Run) -> list[Answer]:
        """The answers that a run amounts to. Fusing once more without the graph shows whether facts decided them."""
        implicit = {name: scores for name, scores in run.scores.items() if not self.branches[name].uses_graph}
        bare = run.fused if len(implicit) == len(run.scores) else self.fusion(implicit) if implicit else None
        return [self._answer(query, run, bare, row) for row, query in enumerate(queries)]

    def _answer(self, query: Query, run: Run, bare: Scores | None, row: int) -> Answer:
        """`bare` holds the scores without the graph."""
        photo, columns = query.scene.photo, _ranked(run.fused, row, query.choices)
        if not columns:
            return Answer(None, 0.0, "not_recorded", question=query.question, photo=photo)
        texts = [run.fused.answers[row][column] for column in columns]
        slope, offset = self.calibration
        confidences = (slope * run.fused.logits[row, columns].float() + offset).sigmoid().tolist()
        otherwise = [bare.answers[row][column] for column in _ranked(bare, row, query.choices)[:1]] if bare else []
        by_facts = [answer_key(texts[0])] != [answer_key(text) for text in otherwise]

        evidence = [
            branch.explain(run.items[name][row], run.scores[name], row, texts[0])
            for name, branch in self.branches.items()
        ]
        seen = {(symbol.concept, symbol.box): symbol for found in evidence for symbol in found.seen}
        for concept in [concept for concept, box in seen if box]:
            seen.pop((concept, None), None)
        assert run.fused.weights is not None
        spelling = {answer_key(choice): choice for choice in query.choices}
        best, *others = (
            Alternative(spelling.get(answer_key(text), text), confidence)
            for text, confidence in zip(texts, confidences, strict=True)
        )
        return Answer(
            best.answer,
            best.confidence,
            alternatives=tuple(others),
            decided_by="facts" if by_facts else "model",
            branches=dict(zip(run.scores, run.fused.weights[row, columns[0]].tolist(), strict=True)),
            branch_answers={
                name: tuple(Alternative(*pair) for pair in scores.top(row, SHOWN))
                for name, scores in run.scores.items()
            },
            seen=tuple(sorted(seen.values(), key=lambda symbol: -symbol.confidence)),
            paths=shown_paths(evidence, best.confidence, by_facts),
            steps=tuple(step for found in evidence for step in found.steps),
            question=query.question,
            photo=photo,
        )


def query_for(example: Example, recipe: Recipe, knowledge: Knowledge, store: FeatureStore | None) -> Query:
    """A data set's question as a model takes it. One that looks at pixels finds its own symbols in them."""
    scene = Scene.of(example, store)
    if scene.photo and "pixels" in recipe.needs:
        scene = replace(scene, labels=None)
    return Query(example.question, scene, knowledge)


def _ranked(scores: Scores, row: int, choices: Sequence[str]) -> list[int]:
    """The columns of the best answers, among the choices where there are any."""
    logits = scores.logits[row].float().cpu()
    if choices:
        keys = set(map(answer_key, choices))
        allowed = torch.zeros(len(logits), dtype=torch.bool)
        allowed[[at for at, text in enumerate(scores.answers[row]) if answer_key(text) in keys]] = True
        logits = logits.masked_fill(~allowed, -torch.inf)
    values, columns = logits.topk(min(SHOWN, len(logits)))
    return columns[values.isfinite()].tolist()
