"""A zoo of invented animals, whose photos are one colour: red is one animal's number and green another's."""

from types import SimpleNamespace

import pytest
import tiny
import torch
from PIL import Image

from knowsight.answer import Fact, Seen
from knowsight.datasets.example import Example
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.view import Knowledge
from knowsight.models import presets
from knowsight.perception.regions import Regions

ANIMALS = [
    first + second for first in ("zor", "quo", "vex", "mub", "tal", "gri") for second in ("ak", "im", "on", "ul")
]
FOODS = ["hay", "fish", "corn", "meat"]


def shown(image):
    return list(dict.fromkeys(ANIMALS[number] for number in image.getpixel((0, 0))[:2]))


def detect(images, size):
    """A background whose features are the photo's blue, then the animals. Only the first animal is marked."""
    found = []
    for image in images:
        names = shown(image)
        features = torch.zeros(1 + len(names), 512)
        features[0, image.getpixel((0, 0))[2] :: 4] = 1
        features[1, :64] = 1
        boxes = torch.tensor([[0, 0, 1, 1.0]] + [[0.25, 0.25, 0.5, 0.5]] * len(names))
        found.append(Regions(boxes, features.half(), ("", *names), torch.ones(len(boxes))))
    return found


def seen(scene, knowledge):
    return tuple(Seen(name, 1.0) for name in (shown(scene.photo.image) if scene.labels is None else scene.labels))


def score_classes(scene, names):
    present = shown(scene.photo.image)
    return torch.tensor([float(name in present) for name in names])


@pytest.fixture(scope="package")
def zoo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zoo")
    encoder = tiny.text_encoder(folder / "encoder", ["what", "does", "it", "eat", *FOODS])
    (folder / "classes.txt").write_text("\n".join(ANIMALS))

    def example(animal, other=None, blue=0, answer=None):
        path = folder / f"{animal}-{other}-{blue}.png"
        Image.new("RGB", (8, 8), (animal, animal if other is None else other, blue)).save(path)
        number = len(made)
        made.append(Example(number, "What does it eat?", f"zoo:{number}", path, answers=(answer or FOODS[animal % 4],)))
        return made[-1]

    def knowledge(avoiding=False):
        facts = [Fact(name, "eats", FOODS[at % 4], f"zoo.csv:{at + 2}") for at, name in enumerate(ANIMALS)]
        facts += [
            Fact(name, "avoids", FOODS[(at + 1 + at // 4 % 3) % 4]) for at, name in enumerate(ANIMALS) if avoiding
        ]
        return Knowledge((Graph.from_facts(facts),))

    def settings(*branches):
        graph = dict.fromkeys(("objects", "places", "parts", "concepts"), str(folder / "classes.txt"))
        graph |= {"word_encoder": encoder, "width": 16, "head_width": 16, "z_width": 4, "vf_width": 8}
        own = {"encoder": encoder, "frozen_layers": 2, "region_count": 1, "labels": False, "pool": "all", "dropout": 0}
        each = {f"{b}.{key}": value for b in branches for key, value in (own if b == "visualbert" else graph).items()}
        return {"size": "small", "min_votes": 1, **each}

    def recipe(preset, **more):
        """Every question is the same here, so z has no spread to standardise."""
        branches = presets.recipe(preset).branches
        plain = {f"{name}.standard_z": False for name in branches if name != "visualbert"}
        return presets.recipe(preset, settings(*branches) | plain | more)

    made = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KNOWSIGHT_CACHE", str(folder / "cache"))
        patch.setattr("knowsight.perception.regions.detect", detect)
        patch.setattr("knowsight.models.krisp.inputs.seen", seen)
        patch.setattr("knowsight.models.krisp.inputs.score_classes", score_classes)
        yield SimpleNamespace(**locals(), animals=ANIMALS, foods=FOODS)
