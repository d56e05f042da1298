"""A recipe: the branches, the fusion and the training settings that make one model."""

import json
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal, Self

from pydantic import Field, SerializeAsAny, ValidationError, field_validator

from knowsight.errors import KnowsightError
from knowsight.models.base import BranchConfig, Config, FusionConfig, Needs

Size = Literal["paper", "small"]


class TrainingConfig(Config):
    """How the trainer runs."""

    seed: int = 0
    epochs: int = Field(10, ge=0)
    max_steps: int | None = Field(None, gt=0)
    """Where set, training ends after this many steps instead of after `epochs`."""
    batch_size: int = Field(64, gt=0)
    optimizer: Literal["adamw", "adam", "adamax"] = "adamw"
    learning_rate: float = Field(1e-3, gt=0)
    learning_rates: dict[str, float] = {}
    """Other rates, for the parameters whose names start with a key, such as `branches.graph`."""
    weight_decay: float = Field(0.01, ge=0)
    warmup: float = Field(0.05, ge=0)
    """Below 1 a fraction of all steps, else a number of steps."""
    schedule: Literal["cosine", "constant"] = "cosine"
    clip_norm: float | None = 1.0
    validation_percent: int = Field(10, ge=1, le=50)
    """The share of photos held out of train, to choose the best epoch and to fit confidences."""
    min_votes: int = Field(10, ge=1)
    """An answer enters the vocabulary with this many votes in train."""
    keep_answers: bool = True
    """When starting from another model, keep its vocabulary. False finds a new one, as after VQAv2 pretraining."""
    max_answers: int | None = Field(None, gt=0)
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed"] = "auto"
    """`auto` is mixed precision on a GPU and float32 on a CPU."""
    cache_gigabytes: float = Field(2, ge=0)
    """Prepared questions stay in memory up to this size; the others are prepared again in each epoch."""
    fusion_questions: int = Field(0, ge=0)
    """For a stacked fusion: hold out further photos from the branches until it has this many questions."""
    fusion_epochs: int = Field(30, ge=0)
    fusion_learning_rate: float = Field(1e-2, gt=0)


class Recipe(Config):
    """What a preset returns."""

    branches: dict[str, SerializeAsAny[BranchConfig]]
    fusion: SerializeAsAny[FusionConfig]
    training: TrainingConfig = TrainingConfig()

    @field_validator("branches", mode="before")
    @classmethod
    def _branches(cls, value: Mapping[str, Any]) -> dict[str, Any]:
        return {name: _by_kind(BranchConfig, "branches", config) for name, config in value.items()}

    @field_validator("fusion", mode="before")
    @classmethod
    def _fusion(cls, value: Any) -> Any:
        return _by_kind(FusionConfig, "fusions", value)

    @property
    def needs(self) -> set[Needs]:
        return {config.needs for config in self.branches.values()}

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """Change settings named `training.KEY`, `fusion.KEY` or `BRANCH.KEY`. `BRANCH=null` drops a branch.

        A bare key is a training setting. Text values are read as JSON where they are JSON.
        """
        tree = self.model_dump(mode="json")
        for name, value in settings.items():
            if isinstance(value, str):
                with suppress(ValueError):
                    value = json.loads(value)
            parts = name.split(".")
            if parts[0] not in tree:
                parts.insert(0, "branches" if parts[0] in self.branches else "training")
            node: Any = tree
            for part in parts[:-1]:
                node = node.get(part) if isinstance(node, dict) else None
            if not isinstance(node, dict) or parts[-1] not in node:
                known = ", ".join(node if isinstance(node, dict) else [*self.branches, "fusion", "training"])
                raise KnowsightError(f"there is no setting {name}; at that level there are: {known}")
            node[parts[-1]] = value
        tree["branches"] = {name: config for name, config in tree["branches"].items() if config is not None}
        return self.parse(tree)

    @classmethod
    def parse(cls, tree: Any) -> Self:
        try:
            return cls.model_validate(tree)
        except ValidationError as error:
            first = error.errors()[0]
            raise KnowsightError(f"bad setting {'.'.join(map(str, first['loc']))}: {first['msg']}") from error


def _by_kind(base: type[Config], package: str, value: Any) -> Any:
    """Parse settings with the class that declares their kind. Only knowsight's own modules are ever imported."""
    if not isinstance(value, Mapping):
        return value
    kind = str(value.get("kind"))
    if kind.isidentifier() and find_spec(module := f"knowsight.models.{package}.{kind}"):
        import_module(module)
    classes = [base]
    for found in classes:
        if found.model_fields["kind"].default == kind:
            return found.model_validate(value)
        classes.extend(found.__subclasses__())
    raise KnowsightError(f"unknown kind {kind!r} among the {package}: import the module that defines it first")
