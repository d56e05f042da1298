"""Train any recipe: branches (with their fusion, or a stacked fusion after them), then the confidence."""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from knowsight import devices, distributed
from knowsight.datasets.example import MODEL_WRITTEN, Example, percentile
from knowsight.errors import KnowsightError
from knowsight.files import digest
from knowsight.knowledge.load import load_knowledge
from knowsight.knowledge.view import Knowledge
from knowsight.models import folder
from knowsight.models.base import Branch, Credits, Query, Scores, TrainingData
from knowsight.models.model import Model, query_for
from knowsight.models.recipe import Recipe
from knowsight.perception.store import FeatureStore
from knowsight.progress import track
from knowsight.training import data, stage, workspace

MakeQuery = Callable[[Example], Query]


def train(
    recipe: Recipe,
    examples: Sequence[Example],
    out: str | os.PathLike[str],
    *,
    knowledge: Knowledge | None = None,
    init_from: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    notes: dict[str, Any] | None = None,
) -> folder.Stored:
    """Train a model into the folder `out`, and open it. The same call carries on an interrupted run.

    `knowledge` defaults to the embedded graph. `init_from` is a model whose weights to start from, and `notes` go
    into the model's record.
    """
    out = Path(out)
    knowledge = load_knowledge() if knowledge is None else knowledge
    start = folder.load(init_from) if init_from is not None else None
    parts = data.split(examples, recipe)
    run = digest(
        recipe.model_dump_json(),
        knowledge.fingerprint,
        start and start.fingerprint,
        distributed.world_size(),
        [_identity(example) for example in (*parts.fit, *parts.held_out)],
    )
    if not overwrite and (out / folder.MANIFEST).is_file() and (done := folder.load(out)).record.get("run") == run:
        print(f"{out} already holds this very training.", file=sys.stderr)
        return done
    distributed.barrier()
    if distributed.rank() == 0:
        workspace.claim(out, run, overwrite)
    distributed.barrier()

    torch.manual_seed(recipe.training.seed)
    store = FeatureStore()

    def query(example: Example) -> Query:
        return replace(query_for(example, recipe, knowledge, store), origin=example.origin)

    model = _build(recipe, parts.fit, query, knowledge, start.model if start else None).to(devices.device())
    scores = _fit_branches(model, parts, query, out / workspace.CHECKPOINTS)
    if model.fusion.stacked:
        stacked, outcomes = _fit_fusion(model, parts.held_out, query, out / workspace.CHECKPOINTS)
        scores |= stacked
    else:
        outcomes = _outcomes(parts.held_out, lambda batch: model.run([query(example) for example in batch]).fused)
    model.calibration.copy_(_platt(outcomes))

    if distributed.rank() == 0:
        counts = {"questions": len(parts.fit), "held_out": len(parts.held_out)}
        record = {**(notes or {}), **counts, "validation": scores, "graph": knowledge.fingerprint, "run": run}
        workspace.clear_model(out)
        folder.save(model, knowledge, out, record)
        shutil.rmtree(out / workspace.CHECKPOINTS)
    distributed.barrier()
    return folder.load(out)


def _identity(example: Example) -> str:
    size = example.photo.stat().st_size if example.photo and example.photo.exists() else None
    return digest(example.question, example.photo_id, size, example.labels, example.answers)


def _build(
    recipe: Recipe, fit: Sequence[Example], query: MakeQuery, knowledge: Knowledge, start: Model | None
) -> Model:
    """A fresh model, or one with the answers, assets and weights of `start` wherever they fit."""
    kept = start is not None and recipe.training.keep_answers
    vocabulary = start.vocabulary if start and kept else data.vocabulary(fit, recipe.training)
    theirs = start.recipe.branches if start else {}
    shared = [name for name, config in recipe.branches.items() if name in theirs and theirs[name].kind == config.kind]
    if start and not shared:
        raise KnowsightError("the model to start from has no branch in common with this one")
    seen = TrainingData(fit, query, vocabulary, knowledge)
    assets = {
        name: start.assets[name] if start and kept and name in shared else config.derive(seen)
        for name, config in recipe.branches.items()
    }
    model = Model(recipe, vocabulary, assets)
    for name, branch in model.branches.items():
        branch.start_training()
        if start and name in shared:
            _inherit(name, branch, start.branches[name].state_dict(), kept)
    return model.eval()


def _inherit(name: str, branch: Branch, weights: dict[str, Tensor], same_answers: bool) -> None:
    """With other answers, the weights whose shape has changed start afresh."""
    if not same_answers:
        own = branch.state_dict()
        weights = {key: value for key, value in weights.items() if key in own and own[key].shape == value.shape}
    try:
        branch.load_state_dict(weights, strict=False)
    except RuntimeError as error:
        raise KnowsightError(f"the branch {name} has other sizes in the model to start from") from error


def _fit_branches(model: Model, parts: data.Split, query: MakeQuery, checkpoints: Path) -> dict[str, float]:
    config = model.recipe.training
    names = [name for name, branch in model.branches.items() if branch.learns or not model.fusion.stacked]
    if not names or not (config.epochs or config.max_steps):
        return {}

    def step(items: Sequence[Any], credits: Sequence[Credits]) -> tuple[Tensor, dict[str, Scores]]:
        scores = model(items)
        losses = [model.branches[name].loss(scores[name], credits) for name in names if model.branches[name].learns]
        if not model.fusion.stacked:
            scores["fused"] = model.fusion(scores)
            if (loss := model.fusion.loss(scores["fused"], credits)) is not None:
                losses.append(loss)
        return torch.stack(losses).sum(), scores

    fit, validation = (
        data.Prepared(examples, lambda example: model.prepare(query(example), names), config.cache_gigabytes * share)
        for examples, share in ((parts.fit, 0.85), (parts.held_out, 0.15))
    )
    return stage.run(stage.Stage("branches", model, step, fit, validation, config), checkpoints)


def _fit_fusion(
    model: Model, held_out: Sequence[Example], query: MakeQuery, checkpoints: Path
) -> tuple[dict[str, float], Tensor]:
    """Fit the fusion on questions that the branches never saw, and validate it on a fifth of their photos."""
    fusion, config = model.fusion, model.recipe.training

    @torch.no_grad()
    def prepare(example: Example) -> Any:
        return fusion.prepare(model([model.prepare(query(example))]))[0]

    def step(items: Sequence[Any], credits: Sequence[Credits]) -> tuple[Tensor, dict[str, Scores]]:
        fused = fusion.fuse(items)
        loss = fusion.loss(fused, credits)
        assert loss is not None
        return loss, {"fused": fused}

    if distributed.world_size() > 1:  # each process fills the feature store for its share
        for example in distributed.share(held_out):
            prepare(example)
        distributed.barrier()
    items = {id(example): prepare(example) for example in track(held_out, "Running every branch for the gate")}
    check = [example for example in held_out if percentile(example.photo_id) % 5 == 0]
    rest = [example for example in held_out if percentile(example.photo_id) % 5]
    fit, validation = (data.Prepared(part or held_out, lambda example: items[id(example)], 1) for part in (rest, check))
    changes = {"epochs": config.fusion_epochs, "max_steps": None, "learning_rate": config.fusion_learning_rate}
    scores = {}
    if config.fusion_epochs:
        settings = config.model_copy(update={**changes, "learning_rates": {}, "precision": "32-true"})
        scores = stage.run(stage.Stage("fusion", fusion, step, fit, validation, settings, keep_best=False), checkpoints)
    # Model-written questions are easier than people's, and would make every confidence too high.
    natural = [example for example in held_out if example.origin != MODEL_WRITTEN]
    return scores, _outcomes(natural, lambda batch: fusion.fuse([items[id(example)] for example in batch]))


@torch.no_grad()
def _outcomes(examples: Sequence[Example], score: Callable[[Sequence[Example]], Scores]) -> Tensor:
    """[n, 2]: the logit of each answered question's best answer, and the credit that it earned."""
    examples = distributed.share(examples)
    pairs: list[tuple[float, float]] = []
    for start in range(0, len(examples), 16):
        batch = examples[start : start + 16]
        fused = score(batch)
        credits = stage.earned(fused, [data.credits(example) for example in batch])
        pairs += zip(fused.logits.amax(1).clamp_min(-1e9).tolist(), credits, strict=True)
    return torch.tensor([pair for pair in distributed.gather(pairs) if pair[0] > -1e9]).view(-1, 2)


def _platt(outcomes: Tensor) -> Tensor:
    """Logistic regression of credit on logit, drawn toward leaving the logits as they are."""
    logits, credits = outcomes.double().T
    unchanged = torch.tensor([1.0, 0.0], dtype=torch.float64)
    fitted = unchanged.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([fitted], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = F.binary_cross_entropy_with_logits(fitted[0] * logits + fitted[1], credits, reduction="sum")
        value = value + (fitted - unchanged).square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    return torch.stack([fitted[0].clamp_min(0.05), fitted[1]]).detach().float()
