"""The second paper's models (Mishra et al. 2024), its ablations, and a baseline that sees only the question."""

from typing import Any

from knowsight.models.branches.coattention import CoattentionConfig
from knowsight.models.branches.paths import PathsConfig
from knowsight.models.branches.question import QuestionConfig, WordsConfig
from knowsight.models.branches.region_branch import InputsConfig
from knowsight.models.branches.xnm import XnmConfig
from knowsight.models.fusions.embedding_gate import EmbeddingGateConfig
from knowsight.models.fusions.maximum import MaximumConfig
from knowsight.models.recipe import Recipe, Size, TrainingConfig

_SMALL_WORDS: dict[str, Any] = {"word_width": 96, "question_width": 128}
_SMALL: dict[str, Any] = {
    "inputs": InputsConfig(**_SMALL_WORDS, max_regions=16),
    "width": 64,
    "embedding_width": 128,
    "dropout": 0.2,
}
QUESTION = {"paper": QuestionConfig(), "small": QuestionConfig(inputs=WordsConfig(**_SMALL_WORDS))}
XNM = {"paper": XnmConfig(), "small": XnmConfig(**_SMALL, edge_width=64)}
COATTENTION = {"paper": CoattentionConfig(), "small": CoattentionConfig(**_SMALL, heads=4, layers=1)}
TRAINING = {
    "paper": TrainingConfig(epochs=13, learning_rate=1e-4, warmup=0.15, validation_percent=2, max_answers=3129),
    "small": TrainingConfig(epochs=10, learning_rate=3e-3, weight_decay=0.1),
}


def question_only(size: Size) -> Recipe:
    """An LSTM that never sees the photo: the baseline for the region models."""
    return Recipe(branches={"question": QUESTION[size]}, fusion=MaximumConfig(), training=TRAINING[size])


def xnm(size: Size) -> Recipe:
    """Neural modules over the scene graph."""
    return Recipe(branches={"xnm": XNM[size]}, fusion=MaximumConfig(), training=TRAINING[size])


def coattention(size: Size) -> Recipe:
    """Co-attention between words and regions."""
    return Recipe(branches={"coattention": COATTENTION[size]}, fusion=MaximumConfig(), training=TRAINING[size])


def xnm_coattention(size: Size) -> Recipe:
    """Neural modules and co-attention under a question-guided gate."""
    branches = {"xnm": XNM[size], "coattention": COATTENTION[size].model_copy(update={"inputs": "xnm"})}
    # A slow gate validates better: a fast one settles early on whichever branch starts ahead.
    training = TRAINING[size].model_copy(update={"learning_rates": {"fusion.gate": 1e-4}})
    return Recipe(branches=branches, fusion=EmbeddingGateConfig(), training=training)


def xnm_coattention_paths(size: Size) -> Recipe:
    """Neural modules, co-attention and knowledge paths under one gate."""
    branches = {**xnm_coattention(size).branches, "paths": PathsConfig()}
    training = TRAINING[size].model_copy(update={"learning_rates": {"fusion.gate": 1e-4, "branches.paths": 2e-3}})
    return Recipe(branches=branches, fusion=EmbeddingGateConfig(), training=training)


PRESETS = {
    "xnm": xnm,
    "coattention": coattention,
    "xnm-coattention": xnm_coattention,
    "xnm-coattention-paths": xnm_coattention_paths,
    "question-only": question_only,
}
