"""The models that come trained: knowledge paths beside implicit knowledge, under a gate over scores."""

from knowsight.models.branches.paths import PathsConfig
from knowsight.models.branches.text import TextConfig
from knowsight.models.fusions.score_gate import ScoreGateConfig
from knowsight.models.recipe import Recipe, Size, TrainingConfig

_TRAINING = TrainingConfig(epochs=6, learning_rate=2e-3, weight_decay=0.05, min_votes=8, clip_norm=None)


def labels(size: Size) -> Recipe:
    """A text encoder over the question and the things seen, and knowledge paths. No vision-language model."""
    return Recipe(branches={"text": TextConfig(), "paths": PathsConfig()}, fusion=ScoreGateConfig(), training=_TRAINING)


PRESETS = {"labels": labels}
