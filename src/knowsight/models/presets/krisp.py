"""KRISP (Marino et al. 2021), and the thesis's variants of it."""

from collections.abc import Callable
from typing import Any

from knowsight.models.base import BranchConfig
from knowsight.models.branches.graph_network import GraphNetworkConfig
from knowsight.models.branches.visualbert import VisualBertConfig
from knowsight.models.fusions.maximum import MaximumConfig
from knowsight.models.recipe import Recipe, Size, TrainingConfig
from knowsight.pretrained.minilm import MINILM

_TRAINING = {
    "paper": TrainingConfig(
        optimizer="adam", batch_size=20, learning_rate=5e-5, weight_decay=0, warmup=1500, epochs=100, clip_norm=None
    ),
    "small": TrainingConfig(
        batch_size=32,
        learning_rate=7e-3,
        learning_rates={"branches.visualbert.layers": 1e-3, "branches.graph": 4e-3, "branches.visual_graph": 4e-3},
        epochs=4,
    ),
}
_VISUALBERT = {
    "paper": VisualBertConfig(),
    "small": VisualBertConfig(
        encoder=MINILM, frozen_layers=6, added_layers=1, pool="text", activation="gelu", region_count=10, labels=True
    ),
}
_GRAPH: dict[str, dict[str, Any]] = {
    "paper": {},
    "small": {
        "width": 64,
        "heads": 2,
        "head_width": 32,
        "relations": 12,
        "max_facts": 12_000,
        "z_width": 32,
        "vf_width": 32,
        "flag_gain": 10,
        "standard_z": True,
    },
}


def _preset(summary: str, **graphs: dict[str, Any]) -> Callable[[Size], Recipe]:
    """VisualBERT and these graph networks, where each answer takes its largest logit."""

    def preset(size: Size) -> Recipe:
        branches: dict[str, BranchConfig] = {"visualbert": _VISUALBERT[size]}
        branches |= {name: GraphNetworkConfig(**_GRAPH[size], **own) for name, own in graphs.items()}
        return Recipe(branches=branches, fusion=MaximumConfig(), training=_TRAINING[size])

    preset.__doc__ = summary
    return preset


PRESETS = {
    "visualbert": _preset("VisualBERT alone: KRISP without its graph."),
    "krisp-gcn": _preset("VisualBERT and a graph convolutional network.", graph={"layer": "gcn"}),
    "krisp-gat": _preset("VisualBERT and a graph attention network.", graph={"layer": "gat"}),
    "krisp-rgcn": _preset(
        "VisualBERT and a GCN with a matrix per relation, as first published.", graph={"layer": "rgcn"}
    ),
    "krisp-rgat": _preset(
        "VisualBERT and a graph attention network with a matrix per relation.", graph={"layer": "rgat"}
    ),
}
for _layer in ("gcn", "gat"):
    PRESETS[f"krisp-{_layer}-vf"] = _preset(
        f"krisp-{_layer} with region features on the nodes.", graph={"layer": _layer, "vf": True}
    )
    PRESETS[f"krisp-{_layer}-ms"] = _preset(
        f"VisualBERT, a textual {_layer.upper()} and a visual one.",
        graph={"layer": _layer},
        visual_graph={"layer": _layer, "vf": True, "words": False},
    )
