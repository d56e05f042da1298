"""A gate by which the question weighs the textual graph network against the visual one."""

from collections.abc import Mapping, Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from knowsight.errors import KnowsightError
from knowsight.models.base import Branch, Credits, Fusion, FusionConfig, Scores, Vocabulary, vqa_loss
from knowsight.models.branches.visualbert import VisualBert
from knowsight.models.fusions.maximum import Maximum


class GraphGateConfig(FusionConfig):
    kind: Literal["graph_gate"] = "graph_gate"

    def build(self, vocabulary: Vocabulary, branches: Mapping[str, Branch]) -> Fusion:
        implicit, *graphs = branches.values()
        if not isinstance(implicit, VisualBert) or len(graphs) < 2:
            raise KnowsightError("the graph gate needs VisualBERT and two graph networks, as in the -ms presets")
        return GraphGate(vocabulary, implicit.embedding_width, len(graphs))


class GraphGate(Fusion):
    """g = softmax(W q + b) over the networks; an answer takes the larger of VisualBERT's logit and sum_k g_k y_k."""

    def __init__(self, vocabulary: Vocabulary, width: int, graphs: int) -> None:
        super().__init__()
        self.vocabulary, self.maximum, self.gate = vocabulary, Maximum(), nn.Linear(width, graphs)
        for parameter in self.gate.parameters():
            nn.init.zeros_(parameter)

    def forward(self, scores: Mapping[str, Scores]) -> Scores:
        implicit, *graphs = scores.values()
        if not graphs:
            return self.maximum(scores)
        logits = torch.stack([graph.logits for graph in graphs], -1)
        reached = logits.isfinite()
        gate = self.gate(implicit.trace).float()[:, None].masked_fill(~reached, -1e4).softmax(-1)
        mixed = (gate * logits.masked_fill(~reached, 0)).sum(-1).masked_fill(~reached.any(-1), -torch.inf)
        fused = self.maximum({"implicit": implicit, "graphs": Scores(implicit.answers, mixed)})
        assert fused.weights is not None
        weights = torch.cat([fused.weights[..., :1], fused.weights[..., 1:] * gate], -1)
        return Scores(fused.answers, fused.logits, weights=weights, trace=mixed)

    def loss(self, fused: Scores, credits: Sequence[Credits]) -> Tensor:
        return vqa_loss(fused.trace, self.vocabulary.targets(credits))
