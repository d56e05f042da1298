"""Co-attention (MCAN, Yu et al. 2019): words attend to words, then regions to regions and to the words."""

from collections.abc import Mapping
from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from knowsight.models.base import Assets, Branch, Vocabulary
from knowsight.models.branches.question import Question
from knowsight.models.branches.region_branch import PLACE_WIDTH, RegionBatch, RegionBranch, RegionBranchConfig


class CoattentionConfig(RegionBranchConfig):
    kind: Literal["coattention"] = "coattention"
    width: int = Field(1024, gt=0)
    heads: int = Field(8, gt=0)
    layers: int = Field(6, gt=0)

    @model_validator(mode="after")
    def _whole_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"a width of {self.width} does not divide into {self.heads} heads")
        return self

    def build(self, vocabulary: Vocabulary, assets: Assets, earlier: Mapping[str, Branch]) -> Branch:
        return Coattention(self, vocabulary, assets, earlier)


class Coattention(RegionBranch):
    """E_CM = Z_V ⊙ Z_T, the pooled regions times the pooled words. Blocks normalise first, which trains steadily."""

    def __init__(
        self, config: CoattentionConfig, vocabulary: Vocabulary, assets: Assets, earlier: Mapping[str, Branch]
    ) -> None:
        super().__init__(config, vocabulary, assets, earlier)
        width = config.width

        def blocks(kind: type[nn.Module]) -> nn.ModuleList:
            sizes = width, config.heads, 4 * width, config.dropout
            return nn.ModuleList(kind(*sizes, batch_first=True, norm_first=True) for _ in range(config.layers))

        self.words = nn.Linear(self.question_width, width)
        self.features = nn.Linear(self.feature_width, width)
        self.places = nn.Linear(PLACE_WIDTH, width)
        self.word_blocks = blocks(nn.TransformerEncoderLayer)
        self.region_blocks = blocks(nn.TransformerDecoderLayer)
        self.word_norm, self.region_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.word_pool, self.region_pool = (_AttentionPool(width, config.embedding_width) for _ in range(2))
        self.norm = nn.LayerNorm(config.embedding_width)

    def embed(self, question: Question, batch: RegionBatch) -> tuple[Tensor, None]:
        no_word, no_region = ~question.mask, ~batch.mask
        words = self.words(question.states).float()
        for block in self.word_blocks:
            words = block(words, src_key_padding_mask=no_word)
        words = self.word_norm(words)
        places = 4 * (batch.places - 0.5)  # About the features' variance.
        regions = (self.features(batch.features) + self.places(places)).float()
        for block in self.region_blocks:
            regions = block(regions, words, tgt_key_padding_mask=no_region, memory_key_padding_mask=no_word)
        return self.norm(self.region_pool(self.region_norm(regions), no_region) * self.word_pool(words, no_word)), None


class _AttentionPool(nn.Module):
    """[B, N, width] to [B, output]: a mean under learned attention, projected."""

    def __init__(self, width: int, output: int) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1, bias=False))
        self.output = nn.Linear(width, output)

    def forward(self, states: Tensor, padding: Tensor) -> Tensor:
        attention = self.score(states).masked_fill(padding[..., None], -torch.inf).softmax(1)
        return self.output((attention * states).sum(1))
