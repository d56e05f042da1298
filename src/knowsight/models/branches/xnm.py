"""Explainable neural modules (XNM, Shi et al. 2019) over a scene graph, laid out without program labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from knowsight import distributed
from knowsight.answer import Step
from knowsight.models.base import Assets, Branch, Credits, Evidence, Query, Scores, TrainingData, Vocabulary
from knowsight.models.branches.question import Question
from knowsight.models.branches.region_branch import PLACE_WIDTH, Item, RegionBatch, RegionBranch, RegionBranchConfig
from knowsight.models.branches.xnm_modules import GEOMETRY_WIDTH, MODULES, READERS, execute, geometry, lay_out


class XnmConfig(RegionBranchConfig):
    kind: Literal["xnm"] = "xnm"
    width: int = Field(512, gt=0)
    """Of the nodes and of each step's text."""
    edge_width: int = Field(256, gt=0)
    steps: int = Field(3, gt=0)
    """Before Describe, which comes last."""
    stack_depth: int = Field(4, gt=0)
    exploring_epochs: float = Field(3, gt=0)
    """The two penalties below fade to nothing over this many epochs."""
    commitment_penalty: float = Field(0.3, ge=0)
    """On a step's certainty about its module. Without it, the first layout that helps at all is never left."""
    rereading_penalty: float = Field(0.3, ge=0)
    """On steps that read the same words, so that every clause gets a step."""

    def derive(self, data: TrainingData) -> Assets:
        return Assets({**super().derive(data).values, "questions": len(data.examples)})

    def build(self, vocabulary: Vocabulary, assets: Assets, earlier: Mapping[str, Branch]) -> Branch:
        return Xnm(self, vocabulary, assets, earlier)


@dataclass(frozen=True)
class Program:
    """What ran, for B questions in T steps."""

    layout: Tensor
    """[B, T, modules]"""
    words: Tensor
    """[B, T, L] each step's attention over the words."""
    maps: Tensor
    """[B, T, N] the top of the stack after each step. Describe reads the last."""


class Controller(nn.Module):
    """Reads the question into each step's module logits, attention over the words, and text. It samples nothing."""

    def __init__(self, word_width: int, question_width: int, width: int, steps: int) -> None:
        super().__init__()
        self.steps = nn.Linear(question_width, steps * width)
        self.keys = nn.Linear(question_width, width)
        self.previous = nn.Linear(width, width, bias=False)
        self.choose = nn.Linear(2 * width, len(MODULES))
        self.text = nn.Linear(word_width, width)

    def forward(self, question: Question) -> tuple[Tensor, Tensor, Tensor]:
        """[B, T, modules], [B, T, L] and [B, T, width].

        A text is made of the attended words' own vectors, so a module knows only the words that the trace shows.
        The logits are scaled down so that the layout settles more slowly than the modules learn.
        """
        keys = self.keys(question.states)
        width = keys.shape[2]
        read = keys.new_zeros(len(keys), width)
        states, attentions = [], []
        for step in self.steps(question.vector).split(width, 1):
            state = (step + self.previous(read)).tanh()
            logits = (keys * state[:, None]).sum(2).float() / width**0.5
            attentions.append(logits.masked_fill(~question.mask, -torch.inf).softmax(1))
            read = (attentions[-1][..., None] * keys).sum(1)
            states.append(torch.cat([state, read], 1))
        attention = torch.stack(attentions, 1)
        return self.choose(torch.stack(states, 1)).float() / 10, attention, self.text(attention @ question.words)


class Edges(nn.Module):
    """Transform's weight on the edge e_ij = [v_i, v_j, g_ij] under a text c: sigmoid(U c · W e_ij + offset).

    That is linear in e_ij, so it equals sigmoid(a_i + b_j + u · g_ij + offset) with a, b and u from Wᵀ U c, and the
    [B, N, N, 2 width] tensor of edges is never made. The geometry g is scaled to count as much as a node.
    """

    def __init__(self, width: int, edge_width: int) -> None:
        super().__init__()
        self.text = nn.Linear(width, edge_width)
        self.edge = nn.Linear(2 * width + GEOMETRY_WIDTH, edge_width)
        self.scale, self.geometry_gain, self.offset = edge_width**-0.5, (width / GEOMETRY_WIDTH) ** 0.5, -2.0

    def forward(self, text: Tensor, nodes: Tensor, boxes: Tensor) -> Tensor:
        """[B, T, N, N], from texts [B, T, width], nodes [B, N, width] and boxes [B, N, 4]."""
        query, (_, count, width) = self.text(text) * self.scale, nodes.shape
        source, target, place = (query @ self.edge.weight).split([width, width, GEOMETRY_WIDTH], 2)
        a = source @ nodes.mT + (query @ self.edge.bias + self.offset)[..., None]
        b = target @ nodes.mT
        placed = (place * self.geometry_gain) @ geometry(boxes).flatten(1, 2).mT
        return (placed.unflatten(2, (count, count)).float() + a[..., None] + b[:, :, None]).sigmoid()


class Xnm(RegionBranch):
    """E_EM = I_N ⊙ T_N: the nodes pooled under the last map (Describe), times the question vector."""

    explored: Tensor
    """The part of the exploring epochs that training has been through."""

    def __init__(
        self, config: XnmConfig, vocabulary: Vocabulary, assets: Assets, earlier: Mapping[str, Branch]
    ) -> None:
        super().__init__(config, vocabulary, assets, earlier)
        self.config, self.exploring_questions = config, config.exploring_epochs * assets.values["questions"]
        self.features = nn.Linear(self.feature_width, config.width)
        self.places = nn.Linear(PLACE_WIDTH, config.width)
        self.nodes = nn.Sequential(nn.GELU(), nn.LayerNorm(config.width), nn.Dropout(config.dropout))
        self.controller = Controller(self.inputs.word_width, self.question_width, config.width, config.steps)
        self.find = nn.Linear(config.width, config.width)
        self.edges = Edges(config.width, config.edge_width)
        self.describe = nn.Linear(config.width, config.embedding_width)
        self.question = nn.Linear(self.question_width, config.embedding_width)
        self.norm = nn.LayerNorm(config.embedding_width)
        self.register_buffer("explored", torch.zeros((), dtype=torch.float64))

    def prepare(self, query: Query) -> Item:
        """Its trace needs the words and the labels, even where another branch lends it the inputs."""
        return self.read(query)

    def embed(self, question: Question, batch: RegionBatch) -> tuple[Tensor, Program]:
        nodes = self.nodes(self.features(batch.features) + self.places(batch.places))
        logits, words, text = self.controller(question)
        matches = (self.find(text) @ nodes.mT).float() / nodes.shape[2] ** 0.5
        matches = matches.masked_fill(~batch.mask[:, None], -torch.inf)
        found = (matches - matches.amax(2, keepdim=True)).exp()  # A softmax, scaled to peak at 1 for the logic.
        edges = self.edges(text, nodes, batch.places[..., :4])
        with torch.autocast(self.device.type, enabled=False):
            layout = lay_out(logits, self.config.stack_depth)
            maps = execute(layout, found, edges, batch.mask, self.config.stack_depth)
        attention = maps[:, -1] / maps[:, -1].sum(1, keepdim=True).clamp_min(1e-3)
        pooled = (attention[..., None] * nodes).sum(1)
        return self.norm(self.describe(pooled) * self.question(question.vector)), Program(layout, words, maps)

    def loss(self, scores: Scores, credits: Sequence[Credits]) -> Tensor:
        """L_aN, and early in training the penalties that make the controller explore."""
        if not self.training:
            return super().loss(scores, credits)
        program: Program = scores.trace.details
        commitment = (program.layout * (program.layout + 1e-6).log()).sum(2).mean()
        reading = program.layout[..., :READERS].sum(2, keepdim=True).detach()
        rereading = (program.words * reading).sum(1).square().sum(1).mean()
        penalty = self.config.commitment_penalty * commitment + self.config.rereading_penalty * rereading
        self.explored += len(credits) * distributed.world_size() / self.exploring_questions
        return super().loss(scores, credits) + (1 - self.explored).clamp_min(0).float() * penalty

    def explain(self, item: Item | None, scores: Scores, row: int, answer: str) -> Evidence:
        assert item is not None
        program: Program = scores.trace.details
        steps = []
        for weights, words, attention in zip(program.layout[row], program.words[row], program.maps[row], strict=True):
            module = int(weights.argmax())
            read = [item.words[at] for at in sorted(_strongest(words, 8))] if module < READERS else []
            boxes = [item.regions.seen(at, float(attention[at])) for at in _strongest(attention, 4)]
            steps.append(Step(MODULES[module], min(1.0, float(weights[module])), tuple(read), tuple(boxes)))
        steps.append(Step("describe", 1.0, (), steps[-1].regions))
        return replace(super().explain(item, scores, row, answer), steps=tuple(steps))


def _strongest(weights: Tensor, most: int) -> list[int]:
    """The places with over a quarter of the top weight, strongest first."""
    values, places = weights.topk(min(most, len(weights)))
    return places[values > values[0] / 4].tolist()
