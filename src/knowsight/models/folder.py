"""The model folder: JSON and safetensors that hold all that a model needs to answer a new question.

    model.json           format version, recipe, answers, each branch's JSON assets, graphs, training record
    weights.safetensors  the trained weights
    assets.safetensors   each branch's tensor assets, as BRANCH/NAME
    graphs/N/            the graphs that it was trained with, other than the embedded one

model.json is written last, so a folder that has it is whole.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from knowsight.errors import KnowsightError, check_format
from knowsight.files import atomic, digest
from knowsight.knowledge.embedded import embedded_graph
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.view import Knowledge
from knowsight.models.base import Assets, Vocabulary
from knowsight.models.model import Model
from knowsight.models.recipe import Recipe

FORMAT_VERSION = 1
MANIFEST = "model.json"
SHIPPED = Path(__file__).with_name("shipped")
CONTENTS = (MANIFEST, "weights.safetensors", "assets.safetensors", "graphs")
_EMBEDDED = "embedded"


@dataclass(frozen=True)
class Stored:
    """An opened model folder."""

    model: Model
    knowledge: Knowledge
    record: dict[str, Any]
    """How it was trained, and what it scored on validation."""
    fingerprint: str


def locate(name: str | os.PathLike[str]) -> Path:
    """The folder of a shipped model's name, or of a path. `./default` names a folder, `default` the shipped one."""
    shipped = sorted(manifest.parent.name for manifest in SHIPPED.glob(f"*/{MANIFEST}"))
    if isinstance(name, str) and name in shipped:
        return SHIPPED / name
    if Path(name, MANIFEST).is_file():
        return Path(name)
    if Path(name).is_dir():
        raise KnowsightError(f"{name} holds no finished model: it has no {MANIFEST}")
    raise KnowsightError(
        f"there is no model {name}: give a folder from `knowsight train`, or one of: {', '.join(shipped)}"
    )


def load(name: str | os.PathLike[str]) -> Stored:
    """Open a model, on the CPU and ready to answer."""
    folder = locate(name)
    try:
        text = (folder / MANIFEST).read_bytes()
        manifest = json.loads(text)
        check_format(f"the model {folder}", manifest.get("format_version"), FORMAT_VERSION)
        assets = {branch: Assets(values) for branch, values in manifest["assets"].items()}
        for key, tensor in load_file(folder / "assets.safetensors").items():
            branch, _, part = key.partition("/")
            assets[branch].tensors[part] = tensor.clone()
        with torch.random.fork_rng(devices=[]):
            model = Model(Recipe.parse(manifest["recipe"]), Vocabulary(manifest["answers"]), assets)
        model.load_state_dict(load_file(folder / "weights.safetensors"))
        graphs = tuple(
            embedded_graph() if entry == _EMBEDDED else Graph.open(folder / "graphs" / str(int(entry)))
            for entry in manifest["graphs"]
        )
        return Stored(model.eval(), Knowledge(graphs), manifest["record"], digest(text))
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RuntimeError, SafetensorError) as error:
        raise KnowsightError(f"the model {folder} is damaged: {' '.join(str(error).split())[:200]}") from error


def save(model: Model, knowledge: Knowledge, folder: Path, record: Mapping[str, Any], half: bool = False) -> None:
    """Write a model into a folder. `half` stores its matrices in float16."""
    (folder / MANIFEST).unlink(missing_ok=True)
    weights = {
        name: tensor.half() if half and tensor.ndim > 1 and tensor.is_floating_point() else tensor
        for name, tensor in model.state_dict().items()
    }
    write_tensors(weights, folder / "weights.safetensors")
    tensors = {f"{name}/{key}": value for name, assets in model.assets.items() for key, value in assets.tensors.items()}
    write_tensors(tensors, folder / "assets.safetensors")
    graphs: list[str | int] = []
    for graph in knowledge.graphs:
        if graph.fingerprint == embedded_graph().fingerprint:
            graphs.append(_EMBEDDED)
        else:
            with atomic(folder / "graphs" / str(len(graphs))) as draft:
                graph.save(draft)
            graphs.append(len(graphs))
    manifest = {
        "format_version": FORMAT_VERSION,
        "recipe": model.recipe.model_dump(mode="json"),
        "record": {**record, "weights": digest((folder / "weights.safetensors").read_bytes())},
        "graphs": graphs,
        "answers": model.vocabulary.answers,
        "assets": {name: assets.values for name, assets in model.assets.items()},
    }
    with atomic(folder / MANIFEST) as draft:
        draft.write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def write_tensors(tensors: Mapping[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    """Write a safetensors file, whole or not at all."""
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    with atomic(path) as draft:
        try:
            save_file(copies, draft, metadata)
        except SafetensorError as error:
            raise KnowsightError(f"cannot write {path}: {error}") from error
        draft.chmod(path.parent.stat().st_mode & 0o666)
