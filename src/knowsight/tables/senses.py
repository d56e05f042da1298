"""The senses that columns often have, with ways to ask for each (senses.txt), as text and as vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import torch

from knowsight.files import digest
from knowsight.perception.store import FeatureStore
from knowsight.pretrained.hub import shared
from knowsight.pretrained.minilm import MINILM, TextEncoder
from knowsight.tables.headers import label_of
from knowsight.tables.question import Question, plain_words
from knowsight.text import answer_key

TYPES = ("person", "org", "place", "date", "money", "count", "measure", "duration", "code", "truth", "word", "text")
ADAPTER = Path(__file__).with_name("encoder.safetensors")
_SAMPLES = {
    "@person": ["Ana Duarte", "Tom Lindqvist", "Priya", "J. Okafor"],
    "@org": ["Norvale Ltd", "Brightwell & Co", "Kestrel Trading", "Altamar"],
    "@spot": ["Store 2", "Back room", "B-14", "North Wing"],
    "@city": ["Lyon", "Osaka", "Leeds", "Porto"],
    "@country": ["Italy", "Kenya", "Peru", "Japan"],
    "@code": ["A-1042", "00731", "KX22", "T-77-3"],
    "@money": ["$4.99", "12.50", "€120", "£35"],
    "@count": ["3", "48", "120", "17"],
    "@year": ["1887", "2014", "1962", "2003"],
    "@date": ["2021-04-12", "2019", "03/11/2022", "March 2020"],
    "@truth": ["yes", "no", "yes", "no"],
    "@word": ["lamp", "kettle", "Blue Heron", "saddle"],
}


@dataclass
class Sense:
    name: str
    parent: str
    type: str
    domains: list[str]
    everyday: bool
    lists: dict[str, list[str]] = field(default_factory=dict)
    """By the letter that opens the line in senses.txt."""

    def __getitem__(self, letter: str) -> list[str]:
        return self.lists.get(letter, [])

    @property
    def samples(self) -> list[str]:
        return _SAMPLES.get(self["v"][0], self["v"]) if self["v"] else ["other"]


@cache
def senses() -> list[Sense]:
    found: list[Sense] = []
    for line in Path(__file__).with_name("senses.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("# "):
            names, kind, domains = line[2:].split(" : ")
            name, _, parent = names.partition(" < ")
            found.append(Sense(name, parent, kind, domains.rstrip(" *").split(), domains.endswith("*")))
        elif line and not line.startswith(";"):
            found[-1].lists[line[0]] = line[2:].split(", " if line[0] in "hrv" else "|")
    return found


@shared
def encoder() -> TextEncoder:
    """MiniLM, tuned so that a question lies near the column that it asks for (scripts/train_column_encoder.py)."""
    return TextEncoder(MINILM, ADAPTER)


def embed(texts: Sequence[str]) -> np.ndarray:
    """[n, D] unit vectors."""
    return encoder().embed(texts).numpy()


class Bank:
    """W wordings and H headers of S senses. Their vectors are computed once, and kept in the feature store."""

    def __init__(self, known: Sequence[Sense]) -> None:
        self.senses = list(known)
        self.wordings = [(at, text) for at, sense in enumerate(known) for text in (*sense["q"], *sense["y"])]
        self.headers = [
            (at, label_of(text), letter == "r")
            for at, sense in enumerate(known)
            for letter in "hr"
            for text in sense[letter]
        ]
        texts = {
            "wordings": [" ".join(plain_words(text.format(known[at].samples[0]))) + "?" for at, text in self.wordings],
            "gists": [" ".join(Question(tuple(plain_words(text))).content) or "this" for _, text in self.wordings],
            "headers": [label for _, label, _ in self.headers],
            "values": [", ".join(sense.samples[:4]) for sense in known],
        }
        stored = FeatureStore().fetch(
            f"{encoder().key}-senses",
            digest(texts),
            lambda: {name: torch.from_numpy(embed(part)) for name, part in texts.items()},
        )
        self.header_vectors, self.value_vectors = stored["headers"].numpy(), stored["values"].numpy()
        self._mean = stored["wordings"].numpy().mean(0)
        self.wording_vectors = self.centred(stored["wordings"].numpy())
        self.gist_vectors = stored["gists"].numpy()
        """Of the wordings' content words alone."""
        self.wording_sense = np.array([at for at, _ in self.wordings])
        self.header_sense = np.array([at for at, _, _ in self.headers])
        self.header_backward = np.array([backward for _, _, backward in self.headers])
        self.starts = np.flatnonzero(np.diff(self.wording_sense, prepend=-1))
        """[S] where each sense's wordings begin."""
        names, parents = (np.array([getattr(sense, part) for sense in known]) for part in ("name", "parent"))
        inherits = parents[:, None] == names
        self.kinship = (np.eye(len(known)) + 0.95 * inherits + 0.8 * inherits.T).astype(np.float32)
        """[S, S] how well the wordings of the second sense fit a column of the first."""
        self.using: dict[str, list[int]] = {}
        """The wordings that hold each stem."""
        for at, (_, text) in enumerate(self.wordings):
            for word in plain_words(text):
                self.using.setdefault(answer_key(word), []).append(at)
        self.naming: dict[str, list[int]] = {}
        """The senses whose headers, or phrases for their value, hold each stem."""
        for at, sense in enumerate(known):
            for word in {word for letter in "hrb" for text in sense[letter] for word in plain_words(text)}:
                self.naming.setdefault(answer_key(word), []).append(at)

    def centred(self, vectors: np.ndarray) -> np.ndarray:
        """Unit vectors without the part that all questions share."""
        vectors = vectors - self._mean
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
