"""A toy world in which only the graph can answer: the things asked about in the test are never seen in training."""

import random
from dataclasses import dataclass

import pytest
import tiny

from knowsight.answer import Fact
from knowsight.datasets.example import Example
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.view import Knowledge
from knowsight.models.presets import recipe
from knowsight.training.trainer import train

QUESTIONS = {"eats": "what does it eat", "lives in": "where does it live", "made by": "who made it"}


@dataclass
class World:
    encoder: str
    facts: list
    knowledge: Knowledge
    train: list
    test: list

    def settings(self, **more):
        sizes = {"text.width": 32, "text.answer_width": 16, "paths.width": 32}
        training = {"epochs": 5, "batch_size": 16, "learning_rate": 0.01, "fusion_epochs": 8, "validation_percent": 20}
        return {"text.encoder": self.encoder, "paths.encoder": self.encoder, **sizes, **training, **more}


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    draw = random.Random(0)
    words = [word for text in (*QUESTIONS, *QUESTIONS.values()) for word in text.split()]
    facts, examples = [], []
    for thing in range(120):
        for relation, question in QUESTIONS.items():
            tail = f"value{draw.randrange(20)}"
            facts.append(Fact(f"thing{thing}", relation, tail, f"toy.csv:{len(facts) + 2}"))
            examples.append(Example(len(facts), question, f"toy:{thing}", labels=(f"thing{thing}",), answers=(tail,)))
    encoder = tiny.text_encoder(tmp_path_factory.mktemp("encoder"), words)
    return World(encoder, facts, Knowledge((Graph.from_facts(facts),)), examples[:300], examples[300:])


@pytest.fixture(scope="session")
def toy_model(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy") / "model"
    train(recipe("labels", world.settings()), world.train, folder, knowledge=world.knowledge)
    return folder
