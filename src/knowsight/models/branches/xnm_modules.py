"""The neural modules, on a soft stack of attention maps. No weights are learned here.

A map gives each of N regions a value from 0 to 1. At each step every module runs, and the stacks that they leave
are averaged under the controller's weights.
"""

import torch
from torch import Tensor

MODULES = ("find", "transform", "filter", "and-related", "or-related", "and", "or", "not", "no-op")
POPS = (0, 1, 1, 1, 1, 2, 2, 1, 1)
"""How many maps each module takes off the stack. Each puts one back."""
READERS = 5
"""The modules that read words come first."""
GEOMETRY_WIDTH = 14
_FAINTEST = 0.1
"""A map is scaled to peak at 1, unless its peak is below this: "nothing here" must stay faint."""


def geometry(boxes: Tensor) -> Tensor:
    """[B, N, N, GEOMETRY_WIDTH] where box j lies from box i, given [B, N, 4] corners.

    The side on each axis (2), how directly it lies right, below, left or above (4), distance and nearness (2),
    the ratios of sizes (2), the share of each box that the other covers (2), any overlap, and identity.
    """
    low, high = boxes.chunk(2, -1)
    centre, size = (low + high) / 2, (high - low).clamp_min(1e-3)
    offset = centre[:, None] - centre[:, :, None]
    distance = torch.hypot(*offset.chunk(2, -1))
    cosines = torch.cat([offset, -offset], -1).relu() / (distance + 1e-3)
    heading = 3 * cosines.square().square().square().square()
    ratio = size.log()[:, None] - size.log()[:, :, None]
    common = torch.minimum(high[:, None], high[:, :, None]) - torch.maximum(low[:, None], low[:, :, None])
    common, area = torch.mul(*common.clamp_min(0).unbind(-1)), size.prod(-1)
    same = torch.eye(boxes.shape[1], device=boxes.device).expand_as(common)
    overlaps = torch.stack([common / area[:, None], common / area[:, :, None], common.sign(), same], -1)
    return torch.cat([(offset * 30).tanh(), heading, distance, (-8 * distance).exp(), ratio / 4, overlaps], -1)


def lay_out(logits: Tensor, depth: int) -> Tensor:
    """[B, T, modules] each step's module weights, from the controller's logits of the same shape.

    The stack's height is tracked as a distribution. At each height, a module is masked if it would underflow or
    overflow the stack. Maps may be left unused: a push is then no commitment, and joining one is a small change.
    """
    steps, heights = logits.shape[1], torch.arange(depth + 1, device=logits.device)
    pops = torch.tensor(POPS, device=logits.device)
    after = heights[:, None] - pops + 1
    allowed = (after >= 1) & (after <= depth)
    moves = (after[..., None] == heights).to(logits.dtype)
    height = (heights == 0).to(logits.dtype).expand(len(logits), -1)
    layout = []
    for step in range(steps):
        joint = height[..., None] * logits[:, step, None].masked_fill(~allowed, -1e4).softmax(-1)
        layout.append(joint.sum(1))
        height = joint.flatten(1) @ moves.flatten(0, 1)
    return torch.stack(layout, 1)


def execute(layout: Tensor, found: Tensor, edges: Tensor, mask: Tensor, depth: int) -> Tensor:
    """[B, T, N] the top map after each step.

    `found` [B, T, N] is Find's map for each step's text, and `edges` [B, T, N, N] the weight from region i to j.
    Transform is sum_i top_i edges_ij, scaled down where it passes 1. And is a minimum, Or a maximum,
    and Not 1 - top. Filter is Find, then And. And-related is Find, Transform, then And, and Or-related likewise:
    spelt out, a second clause takes three right choices at once, which gradient descent does not find.
    """
    stack = found.new_zeros(len(found), depth + 2, found.shape[2])
    growth = 1 - torch.tensor(POPS, device=layout.device)
    shifts = layout @ (growth[:, None] == torch.tensor([1, 0, -1], device=layout.device)).to(layout.dtype)
    tops = []
    for weights, shift, find, edge in zip(*(x.unbind(1) for x in (layout, shifts, found, edges)), strict=True):
        top, second = stack[:, 0], stack[:, 1]
        moved = (torch.stack([top, find], 1) @ edge) * mask[:, None]
        moved, related = (moved / moved.amax(2, keepdim=True).clamp_min(1)).unbind(1)
        reading = find, moved, top.minimum(find), top.minimum(related), top.maximum(related)
        results = *reading, top.minimum(second), top.maximum(second), (1 - top) * mask, top
        mixed = (weights[..., None] * torch.stack(results, 1)).sum(1)
        tops.append(mixed / mixed.amax(1, keepdim=True).clamp_min(_FAINTEST))
        push, stay, pop = shift[..., None, None].unbind(1)
        below = push * stack[:, :-2] + stay * stack[:, 1:-1] + pop * stack[:, 2:]
        stack = torch.cat([tops[-1][:, None], below, stack[:, -1:]], 1)
    return torch.stack(tops, 1)
