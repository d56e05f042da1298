"""The trainer and the model folder."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from knowsight import Knowsight, KnowsightError
from knowsight.models.presets import recipe
from knowsight.training import data, stage
from knowsight.training.trainer import train


def interrupted(world, folder, monkeypatch, at_step):
    original, steps = stage._Task.training_step, iter(range(10**6))

    def step(self, positions):
        if next(steps) == at_step:
            raise OSError(28, "No space left on device")
        return original(self, positions)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(stage._Task, "training_step", step)
        train(recipe("labels", world.settings()), world.train, folder, knowledge=world.knowledge)


@pytest.mark.parametrize("at_step", [40, 85])
def test_a_resumed_run_equals_an_unbroken_one(world, toy_model, tmp_path, monkeypatch, capsys, at_step):
    interrupted(world, tmp_path, monkeypatch, at_step)
    with pytest.raises(KnowsightError, match="no finished model"):
        Knowsight.load(tmp_path)
    with pytest.raises(KnowsightError, match="other data, facts or settings"):
        train(recipe("labels", world.settings(seed=1)), world.train, tmp_path, knowledge=world.knowledge)
    capsys.readouterr()
    train(recipe("labels", world.settings()), world.train, tmp_path, knowledge=world.knowledge)
    assert "branches, epoch 1/" not in capsys.readouterr().err
    resumed, unbroken = (load_file(folder / "weights.safetensors") for folder in (tmp_path, toy_model))
    torch.testing.assert_close(resumed, unbroken, atol=1e-5, rtol=0)


def test_a_finished_model_is_not_overwritten_unasked(world, toy_model):
    with pytest.raises(KnowsightError, match="--overwrite"):
        train(recipe("labels", world.settings(seed=1)), world.train, toy_model, knowledge=world.knowledge)


def test_metrics_are_logged_and_nothing_else_is_left(toy_model):
    assert "validation_paths" in next(toy_model.glob("logs/branches/*/metrics.csv")).read_text()
    assert {path.suffix for path in toy_model.rglob("*") if path.is_file()} <= {".json", ".safetensors", ".npy", ".csv"}


def test_no_photo_is_on_both_sides_of_the_split(world):
    parts = data.split(world.train, recipe("labels", world.settings()))
    assert len(parts.fit) + len(parts.held_out) == len(world.train)
    assert parts.held_out
    assert not {example.photo_id for example in parts.fit} & {example.photo_id for example in parts.held_out}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"epochz": 1}, "no setting epochz"), ({"epochs": "many"}, "epochs"), ({"paths.width": 0}, "greater than 0")],
)
def test_a_bad_setting_is_named(settings, cause):
    with pytest.raises(KnowsightError, match=cause):
        recipe("labels", settings)


def test_a_newer_or_damaged_folder_is_refused_by_name(toy_model, tmp_path):
    folder = shutil.copytree(toy_model, tmp_path / "copy")
    (folder / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(KnowsightError, match="copy is damaged"):
        Knowsight.load(folder)
    (folder / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(KnowsightError, match="copy has format version 99"):
        Knowsight.load(folder)
