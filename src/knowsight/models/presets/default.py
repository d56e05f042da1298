"""The models that come trained: knowledge paths beside implicit knowledge, under a gate over scores."""

from knowsight.models.base import BranchConfig
from knowsight.models.branches.paths import PathsConfig
from knowsight.models.branches.text import TextConfig
from knowsight.models.branches.vlm import VlmConfig
from knowsight.models.fusions.score_gate import ScoreGateConfig
from knowsight.models.recipe import Recipe, Size, TrainingConfig
from knowsight.pretrained.smolvlm import SMOLVLM

_BLIP = VlmConfig(adapter="knowledge-1")
_SMALL_LAYERS = ("paths.start.", "paths.step.", "paths.out.", "paths.direct.", "text.copy.")


def _recipe(pretrained: dict[str, BranchConfig]) -> Recipe:
    return Recipe(
        branches={"text": TextConfig(), "paths": PathsConfig(judged=16 if pretrained else 0), **pretrained},
        fusion=ScoreGateConfig(),
        training=TrainingConfig(
            epochs=4,
            learning_rate=2e-3,
            learning_rates={f"branches.{layer}": 1.5e-2 for layer in _SMALL_LAYERS},
            weight_decay=0.1,
            min_votes=10,
            clip_norm=None,
            cache_gigabytes=3,
            fusion_questions=3000 if pretrained else 0,
            fusion_epochs=10,
            fusion_learning_rate=3e-2,
        ),
    )


def default(size: Size) -> Recipe:
    """Knowledge paths, a text classifier and BLIP-VQA, with SmolVLM where BLIP-VQA is unsure. Comes trained."""
    second = VlmConfig(checkpoint=SMOLVLM, side=384, rounds=3, skip_above=0.4, memorised=("okvqa:train",))
    return _recipe({"blip": _BLIP, "smolvlm": second})


def fast(size: Size) -> Recipe:
    """The default model without SmolVLM. Comes trained."""
    return _recipe({"blip": _BLIP})


def labels(size: Size) -> Recipe:
    """Knowledge paths and a text classifier over the names of the things seen. Comes trained."""
    return _recipe({})


PRESETS = {"default": default, "fast": fast, "labels": labels}
