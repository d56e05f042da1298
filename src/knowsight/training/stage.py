"""One stage of training on Lightning: some parameters, a loss, and the best epoch on validation."""

import logging
import math
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import Callback, TQDMProgressBar
from lightning.pytorch.callbacks.progress.tqdm_progress import Tqdm
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from torch import Tensor, nn
from torch.utils.data import DataLoader, DistributedSampler

from knowsight import devices, distributed
from knowsight.errors import KnowsightError
from knowsight.models.base import Credits, Scores
from knowsight.models.recipe import TrainingConfig
from knowsight.text import answer_key
from knowsight.training.checkpoints import SafeCheckpoints
from knowsight.training.data import Prepared

_OPTIMIZERS = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam, "adamax": torch.optim.Adamax}


@dataclass(frozen=True)
class Stage:
    name: str
    network: nn.Module
    step: Callable[[Sequence[Any], Sequence[Credits]], tuple[Tensor, dict[str, Scores]]]
    """A batch's loss, and the scores to measure. The best epoch is the one with the best `fused`, else mean."""
    fit: Prepared
    validation: Prepared
    config: TrainingConfig
    keep_best: bool = True
    """False keeps the last epoch, where validation is too small to tell epochs apart."""


def earned(scores: Scores, credits: Sequence[Credits]) -> list[float]:
    """The credit of each question's best answer."""
    best = (scores.top(row, 1) for row in range(len(credits)))
    return [right.get(answer_key(top[0][0]), 0.0) if top else 0.0 for top, right in zip(best, credits, strict=True)]


def run(stage: Stage, folder: Path) -> dict[str, float]:
    """Train, or carry on from the last finished epoch. Leaves the best weights in place and returns their scores."""
    config, checkpoint = stage.config, folder / f"{stage.name}.safetensors"
    sampler: DistributedSampler[int] = DistributedSampler(
        range(len(stage.fit)),  # type: ignore[arg-type]
        distributed.world_size(),
        distributed.rank(),
        seed=config.seed,
    )
    batches = _loader(sampler, config.batch_size)
    steps = config.max_steps or config.epochs * len(batches)
    task = _Task(stage, steps, checkpoint, sampler)
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    logging.getLogger("lightning.fabric").setLevel(logging.ERROR)
    gpu, many = devices.device().type == "cuda", distributed.world_size() > 1
    environment = TorchElasticEnvironment() if many else LightningEnvironment()
    local = environment.world_size() // _nodes() if many else 1
    automatic = "32-true" if not gpu else "bf16-mixed" if devices.has_bfloat16() else "16-mixed"
    callbacks: list[Callback] = [_Bar()] if sys.stderr.isatty() else []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        trainer = lightning.Trainer(
            accelerator="cuda" if gpu else "cpu",
            devices=local,
            num_nodes=_nodes(),
            strategy="ddp_find_unused_parameters_true" if many else "auto",
            precision=automatic if config.precision == "auto" else config.precision,  # type: ignore[arg-type]
            plugins=[SafeCheckpoints(), environment],
            max_epochs=math.ceil(steps / len(batches)),
            max_steps=steps,
            gradient_clip_val=config.clip_norm,
            logger=CSVLogger(folder.parent / "logs", stage.name),
            log_every_n_steps=min(50, len(batches)),
            callbacks=callbacks,
            enable_progress_bar=bool(callbacks),
            enable_checkpointing=False,
            enable_model_summary=False,
            use_distributed_sampler=False,
            limit_val_batches=0,
        )
        stage.network.train()
        trainer.fit(task, batches, ckpt_path=checkpoint if checkpoint.exists() else None)
    stage.network.load_state_dict(task.best_weights)
    stage.network.to(devices.device()).eval()
    return task.best


def _nodes() -> int:
    return int(os.environ.get("GROUP_WORLD_SIZE", 1))


def _loader(sampler: DistributedSampler[int], size: int) -> DataLoader[int]:
    """Batches of positions. Branches collate their own items."""
    positions: Any = sampler.dataset
    return DataLoader(positions, size, sampler=sampler, collate_fn=list, generator=torch.Generator())


class _Bar(TQDMProgressBar):
    def init_train_tqdm(self) -> Tqdm:
        return Tqdm(file=sys.stderr, leave=False, dynamic_ncols=True, disable=self.is_disabled)


class _Task(lightning.LightningModule):
    def __init__(self, stage: Stage, steps: int, checkpoint: Path, sampler: DistributedSampler[int]) -> None:
        super().__init__()
        self.sampler = sampler
        self.stage, self.network, self.steps, self.checkpoint = stage, stage.network, steps, checkpoint
        self.best: dict[str, float] = {}
        self.best_weights: dict[str, Tensor] = {}

    def configure_optimizers(self) -> Any:
        config = self.stage.config
        groups: dict[tuple[float, bool], list[nn.Parameter]] = {}
        for name, parameter in self.network.named_parameters():
            if parameter.requires_grad:
                prefix = max((key for key in config.learning_rates if name.startswith(key)), key=len, default="")
                rate = config.learning_rates.get(prefix, config.learning_rate)
                groups.setdefault((rate, parameter.ndim > 1), []).append(parameter)
        settings = [
            {"params": parameters, "lr": rate, "weight_decay": config.weight_decay if matrix else 0.0}
            for (rate, matrix), parameters in groups.items()
        ]
        plain = self.device.type == "cpu" and self.trainer.precision == "32-true"
        fused: dict[str, Any] = {"fused": True} if plain and config.optimizer != "adamax" else {}
        optimizer = _OPTIMIZERS[config.optimizer](settings, **fused)
        warmup = config.warmup * self.steps if config.warmup < 1 else config.warmup

        def factor(step: int) -> float:
            if step < warmup:
                return min(1.0, (step + 1) / warmup)
            done = (step - warmup) / max(self.steps - warmup, 1)
            return (1 + math.cos(math.pi * done)) / 2 if config.schedule == "cosine" else 1.0

        return [optimizer], [{"scheduler": torch.optim.lr_scheduler.LambdaLR(optimizer, factor), "interval": "step"}]

    def on_train_epoch_start(self) -> None:
        """Each epoch has its own seed, so a resumed run draws what an unbroken one would."""
        self.sampler.set_epoch(self.current_epoch)
        torch.manual_seed((self.stage.config.seed * 100_003 + self.current_epoch) * 1009 + self.global_rank)

    def training_step(self, positions: list[int]) -> Tensor:
        loss, _ = self.stage.step(*_batch(self.stage.fit, positions))
        if not loss.isfinite():
            raise KnowsightError(f"the loss is {loss.item()} at step {self.global_step}: lower learning_rate")
        self.log("loss", loss, prog_bar=True, batch_size=len(positions))
        return loss

    def on_train_epoch_end(self) -> None:
        scores = self._validate()
        if not (self.best and self.stage.keep_best) or _quality(scores) >= _quality(self.best):
            self.best = scores
            self.best_weights = {name: value.to("cpu", copy=True) for name, value in self.network.state_dict().items()}
        if self.trainer.is_global_zero and self.logger:
            measured = {f"validation_{name}": value for name, value in scores.items()}
            self.logger.log_metrics({"epoch": self.current_epoch, **measured}, self.global_step)
            self.logger.save()
            shown = ", ".join(f"{name} {value:.1f}" for name, value in scores.items())
            epoch = f"{self.current_epoch + 1}/{self.trainer.max_epochs}"
            print(f"{self.stage.name}, epoch {epoch}: on validation {shown}", file=sys.stderr)
        self.trainer.save_checkpoint(self.checkpoint, weights_only=False)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Record the epoch as over. Lightning counts it only after this hook, and would resume inside it."""
        checkpoint["best"] = [self.best, self.best_weights]
        loop = checkpoint["loops"]["fit_loop"]
        for counts in loop["epoch_progress"].values():
            counts["completed"] = counts["processed"]
        batches = loop["epoch_loop.batch_progress"]
        batches.update(current=dict.fromkeys(batches["current"], 0), is_last_batch=False)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.best, self.best_weights = checkpoint["best"]

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        """Mean credit in percent. Each question counts once, however many processes share the work."""
        self.network.eval()
        positions, size = distributed.share(range(len(self.stage.validation))), self.stage.config.batch_size
        totals: dict[str, float] = {}
        for start in range(0, len(positions), size):
            items, credits = _batch(self.stage.validation, positions[start : start + size])
            for name, scores in self.stage.step(items, credits)[1].items():
                totals[name] = totals.get(name, 0.0) + sum(earned(scores, credits))
        self.network.train()
        parts = distributed.gather([totals])
        count = len(self.stage.validation)
        return {name: 100 * sum(part.get(name, 0.0) for part in parts) / count for name in max(parts, key=len)}


def _quality(scores: dict[str, float]) -> float:
    return scores.get("fused", sum(scores.values()))


def _batch(prepared: Prepared, positions: Sequence[int]) -> tuple[Sequence[Any], Sequence[Credits]]:
    """Frozen models run in their own precision, whatever the trainer's."""
    with torch.no_grad(), torch.autocast(devices.device().type, enabled=False):
        items, credits = zip(*(prepared[position] for position in positions), strict=True)
    return items, credits
