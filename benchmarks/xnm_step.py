"""A training step of `xnm` at the paper's size, beside the same equations with the full pairwise edge tensor."""

import argparse
import copy
import json
import random
import time
from statistics import median

import torch
from torch import nn

from knowsight import devices
from knowsight.models.base import Assets, Vocabulary
from knowsight.models.branches.region_branch import PLACE_WIDTH, Item
from knowsight.models.branches.xnm import XnmConfig
from knowsight.models.branches.xnm_modules import geometry
from knowsight.perception.regions import Regions

REGIONS, FEATURES, WORDS, ANSWERS = 36, 2048, 20, 3129


class PairwiseEdges(nn.Module):
    """Builds every e_ij = [v_i, v_j, g_ij] and maps it, once for all steps."""

    def __init__(self, edges):
        super().__init__()
        self.edges = edges

    def forward(self, text, nodes, boxes):
        own, pairs = self.edges, nodes[:, :, None].expand(-1, -1, nodes.shape[1], -1)
        mapped = own.edge(torch.cat([pairs, pairs.transpose(1, 2), geometry(boxes) * own.geometry_gain], 3))
        return (torch.einsum("bte,bije->btij", own.text(text) * own.scale, mapped) + own.offset).sigmoid()


def item(words):
    boxes = torch.rand(REGIONS, 2, 2).sort(1).values.flatten(1)
    regions = Regions(boxes, torch.rand(REGIONS, FEATURES).half(), ("",) * REGIONS, torch.ones(REGIONS))
    return Item(random.sample(words, WORDS), regions, torch.cat([boxes, torch.rand(REGIONS, PLACE_WIDTH - 4)], 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    torch.manual_seed(0)
    words, device = [f"w{at}" for at in range(15_000)], devices.device()
    assets = Assets({"words": words, "feature_width": FEATURES, "questions": 1000})
    ours = XnmConfig().build(Vocabulary([f"a{at}" for at in range(ANSWERS)]), assets, {}).to(device)
    full = copy.deepcopy(ours)
    full.edges = PairwiseEdges(full.edges)
    items, credits = [item(words) for _ in range(options.batch)], [{"a1": 1.0}] * options.batch
    models = {"factored": ours, "pairwise": full}
    optimizers = {name: torch.optim.AdamW(model.parameters(), 1e-4, fused=True) for name, model in models.items()}

    def step(name):
        torch.manual_seed(1)
        wall, cpu = time.perf_counter(), time.process_time()
        scores = models[name](items, {})
        optimizers[name].zero_grad()
        models[name].loss(scores, credits).backward()
        optimizers[name].step()
        logits = scores.logits.detach().cpu()
        return time.perf_counter() - wall, time.process_time() - cpu, logits

    first = {name: step(name)[2] for name in models}
    pairs = zip(ours.parameters(), full.parameters(), strict=True)
    result = {
        "device": str(device),
        "logit_difference": float((first["factored"] - first["pairwise"]).abs().max()),
        "gradient_difference": max(float((a.grad - b.grad).abs().max()) for a, b in pairs),
    }
    rounds = [{name: step(name) for name in models} for _ in range(options.repeats)]
    for column, clock in enumerate(("wall", "cpu")):
        seconds = {name: median(one[name][column] for one in rounds) for name in models}
        speedup = seconds["pairwise"] / seconds["factored"]
        result[clock] = {name: round(value, 4) for name, value in {**seconds, "speedup": speedup}.items()}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
