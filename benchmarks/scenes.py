"""Generated scenes of coloured shapes, with compositional questions that each point to exactly one thing.

Things stand on a grid, and a relation holds within a row or a column. If "left of" meant anywhere to the left, the
only cube left of something would always be the leftmost cube, and no relation would need following. A question is
kept only if each of its clauses is needed to find the thing.
"""

import random

import torch

from knowsight.datasets.example import Example
from knowsight.perception.regions import Regions, store_name

SOURCE = "generated"
ATTRIBUTES = {
    "size": ("small", "large"),
    "colour": ("red", "green", "blue", "yellow", "purple", "grey"),
    "material": ("metal", "rubber", "wooden"),
    "shape": ("cube", "sphere", "cone", "ring"),
}
RELATIONS = {"left of": (0, -1), "right of": (0, 1), "above": (1, -1), "below": (1, 1)}
KINDS = ("attributes", "one relation", "two relations", "and", "or")
GRID = 4
_VALUES = [value for values in ATTRIBUTES.values() for value in values]
_MIXING = torch.randn(len(_VALUES), 32, generator=torch.Generator().manual_seed(0)) / 2


class ShapeScene:
    """Eight to twelve things, known by their index."""

    def __init__(self, rng):
        self.rng = rng
        self.cells = [divmod(cell, GRID) for cell in rng.sample(range(GRID**2), rng.randint(8, 12))]
        self.things = [{name: rng.choice(values) for name, values in ATTRIBUTES.items()} for _ in self.cells]
        self.having = {value: {at for at, it in enumerate(self.things) if value in it.values()} for value in _VALUES}
        self.related = {
            (relation, anchor): {
                at
                for at, cell in enumerate(self.cells)
                if (cell[axis] - origin[axis]) * sign > 0 and cell[1 - axis] == origin[1 - axis]
            }
            for relation, (axis, sign) in RELATIONS.items()
            for anchor, origin in enumerate(self.cells)
        }

    def regions(self):
        """Boxes are jittered, features are a fixed random mix of the attributes plus noise, and nothing is labelled."""
        count, noise = len(self.things), torch.Generator().manual_seed(self.rng.getrandbits(32))
        present = torch.tensor([[float(at in self.having[value]) for value in _VALUES] for at in range(count)])
        features = present @ _MIXING + 0.1 * torch.randn(count, _MIXING.shape[1], generator=noise)
        centres = (torch.tensor(self.cells) + 0.4 + 0.2 * torch.rand(count, 2, generator=noise)) / GRID
        return Regions(
            torch.cat([centres - 0.08, centres + 0.08], 1), features.half(), ("",) * count, torch.ones(count)
        )

    def question(self, kind):
        """The text, the answer and the thing asked about; None where this draw points to no single thing."""
        target, asked = self.rng.randrange(len(self.things)), self.rng.choice(["colour", "material", "shape"])
        detail = {"attributes": self.rng.randint(1, 3), "and": 0}.get(kind, 1)
        text, fitting = self._describe(target, self.rng.sample([name for name in ATTRIBUTES if name != asked], detail))
        if kind == "attributes":
            found, needed = fitting, True
        elif kind in ("one relation", "two relations"):
            clause, there = self._clause(target, hops=1 if kind == "one relation" else 2)
            text, found, needed = f"{text} {clause}", fitting & there, len(fitting) > 1
        else:
            other = target if kind == "and" else self.rng.randrange(len(self.things))
            (first, here), (second, there) = self.rng.sample([self._clause(target), self._clause(other)], 2)
            text = f"{text} that is {first} {kind} {second}"
            if kind == "and":
                found, needed = here & there, len(here) > 1 and len(there) > 1
            else:
                found, needed = fitting & (here | there), len(fitting) > 1 and here and there and not here & there
        if needed and found == {target}:
            return f"What {asked} is the {text}?", self.things[target][asked], target
        return None

    def _describe(self, at, names):
        values = [self.things[at][name] for name in ATTRIBUTES if name in names]
        fitting = set(range(len(self.things))).intersection(*(self.having[value] for value in values))
        return " ".join(values if "shape" in names else [*values, "thing"]), fitting

    def _clause(self, at, hops=1):
        """A relation that holds of a thing, and all things of which it holds: none if its anchor is unclear."""
        options = [key for key, there in self.related.items() if at in there]
        if not options:
            return "", set()
        relation, anchor = self.rng.choice(options)
        text, anchors = self._describe(anchor, self.rng.sample(list(ATTRIBUTES), 2 if hops == 1 else 1))
        if hops > 1:
            clause, there = self._clause(anchor, hops - 1)
            text, anchors = f"{text} that is {clause}", anchors & there if len(anchors) > 1 else set()
        return f"{relation} the {text}", self.related[relation, anchor] if anchors == {anchor} else set()


def generate(scenes, seed, store):
    """One question of each kind on each of `scenes` new scenes. `extra["target"]` is the region asked about."""
    rng, examples = random.Random(seed), []
    for number in range(scenes):
        scene, photo_id = ShapeScene(rng), f"generated:{seed}:{number}"
        store.put(store_name(SOURCE), photo_id, scene.regions().pack())
        for kind in KINDS:
            if made := next(filter(None, (scene.question(kind) for _ in range(100))), None):
                question, answer, target = made
                known = {"answers": (answer,), "category": kind, "extra": {"target": target}}
                examples.append(Example(f"{photo_id}:{kind}", question, photo_id, **known))
    return examples
