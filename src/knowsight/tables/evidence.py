"""The evidence that a question asks for a route: its words, its wording, and the type of answer that it expects.

No feature belongs to one column or value, so the matcher carries over to tables that it has never seen.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, islice

import numpy as np

from knowsight.tables.catalogue import Route, Step
from knowsight.tables.question import FUNCTION_WORDS, Question
from knowsight.tables.senses import TYPES, Bank
from knowsight.tables.table import key_of
from knowsight.tables.values import is_placeholder, shapes
from knowsight.text import answer_key, words

Embed = Callable[[Sequence[str]], np.ndarray]
_OPENINGS = {
    "who": ("person", "org"),
    "where": ("place",),
    "when": ("date",),
    "how many": ("count", "measure", "duration"),
    "how much": ("money", "measure", "count"),
    **dict.fromkeys(["how", "why", "which", "what"], ()),
}
"""Question words, with the types of answer that they call for."""
_PARTICLES = frozenset("by of to with after for in on".split())
_FILLERS = frozenset("is are was were be been being does do did has have had the a an usually".split())


@dataclass(frozen=True)
class Profile:
    """What a step's label and values say about it."""

    vectors: np.ndarray  # [3, D]: the label, the label in context, some of its values
    words: np.ndarray  # [k, D]
    stems: tuple[str, ...]
    shapes: np.ndarray
    senses: np.ndarray  # [S] probabilities
    familiarity: float
    types: np.ndarray  # [len(TYPES)] probabilities


@dataclass(frozen=True)
class Wording:
    """A question's w content words beside the n steps of some routes."""

    question: Question
    routes: Sequence[Route]
    steps: list[Step]
    profiles: list[Profile]
    stems: list[str]
    typical: np.ndarray  # [n, w] the chance that questions for the step use the word
    rarity: np.ndarray  # [w]
    akin: list[np.ndarray]  # for each step, [its label's words, w]
    explained: dict[Step, set[str]]
    bridges: list[Step]
    texts: list[str]


def samples(step: Step) -> list[str]:
    """Some of the distinct values at the end of a step."""
    entries = (entry for column in step.columns for entry in islice(column.cells.items(), 200))
    values = dict.fromkeys(thing.name if step.backward else cells[0].value for thing, cells in entries)
    return [value[:60] for value in values if not is_placeholder(value)][:24]


def column_text(label: str, values: Sequence[str]) -> str:
    """The text that the encoder places near the questions for a column."""
    return f"{label}: {', '.join(values[:3])}"


def profile_texts(step: Step) -> list[str]:
    label = " ".join(step.label.split()[:12])
    values = samples(step)
    asking = f"what {label} this?" if step.backward else column_text(label, values)
    content = [word for word in words(label) if word not in FUNCTION_WORDS] or words(label) or [label]
    return [label, asking, ", ".join(values[:4]) or label, *content]


def softmax(scores: np.ndarray) -> np.ndarray:
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


class Evidence:
    """Turns questions and routes into features. Training hides parts of the bank, to imitate what is new to it."""

    def __init__(self, bank: Bank, probes: Mapping[str, np.ndarray], embed: Embed) -> None:
        self.bank, self.probes, self.embed = bank, probes, embed
        self.known_wordings = np.ones(len(bank.wordings), bool)
        self.known_headers = np.ones(len(bank.headers), bool)
        self.known_senses = np.ones(len(bank.senses), bool)

    def profile(self, step: Step) -> Profile:
        bank, texts = self.bank, profile_texts(step)
        vectors = self.embed(texts)
        written = np.array(shapes(samples(step)), np.float32)
        types = softmax(self._probe("column", np.concatenate([vectors[0], vectors[2], written])))
        alike = bank.header_vectors @ vectors[0] - 0.25 * (bank.header_backward != step.backward)
        nearest = np.full(len(bank.senses), -1.0)
        np.maximum.at(nearest, bank.header_sense[self.known_headers], alike[self.known_headers])
        fitting = types[[TYPES.index(sense.type) for sense in bank.senses]]
        senses = softmax(14 * nearest + 4 * bank.value_vectors @ vectors[2] + 0.5 * np.log(fitting + 0.02))
        stems = tuple(map(answer_key, texts[3:]))
        return Profile(vectors[:3], vectors[3:], stems, written, senses, float(senses @ nearest), types)

    def wording(self, question: Question, routes: Sequence[Route], profiles: Mapping[Step, Profile]) -> Wording:
        """All that needs no vector of the question, so that its texts can go through the encoder together."""
        bank, content = self.bank, question.content[:24] or ("this",)
        steps = list(dict.fromkeys(step for route in routes for step in route))
        known, stems = [profiles[step] for step in steps], [answer_key(word) for word in content]
        usual = np.zeros((len(bank.senses), len(stems)), np.float32)
        for at, stem in enumerate(stems):
            wordings, naming = np.array(bank.using.get(stem, []), int), bank.naming.get(stem, [])
            usual[naming, at] = self.known_senses[naming]
            usual[bank.wording_sense[wordings[self.known_wordings[wordings]]], at] = 1
        typical = np.stack([p.senses for p in known]) @ np.minimum(bank.kinship @ usual, 1)
        akin = [np.array([[_akin(own, stem) for stem in stems] for own in p.stems]) for p in known]
        literal = np.array([found.any(0) for found in akin]) | (typical > 0.5)
        explained = {step: set(compress(content, hits)) for step, hits in zip(steps, literal, strict=True)}
        # A second step is judged on the question less the words of the first: "where is the ... of this based".
        bridges = dict.fromkeys(route[0] for route in routes if len(route) > 1 and explained[route[0]])
        rests = {
            step: " ".join(word for word in question.words if word not in explained[step]) + "?"
            for step in sorted(bridges, key=lambda step: -len(explained[step]))[:2]
        }
        texts = [question.text, " ".join(content), *content, *rests.values()]
        rarity = 1 / np.sqrt(np.maximum(usual.sum(0), 1))
        return Wording(question, routes, steps, known, stems, typical, rarity, akin, explained, list(rests), texts)

    def features(self, wording: Wording) -> np.ndarray:
        """[R, F]: each route's features, followed by those of the question."""
        question, routes, steps, known = wording.question, wording.routes, wording.steps, wording.profiles
        vectors = self.embed(wording.texts)
        lexical, accounted = _lexical(wording, vectors[2 : 2 + len(wording.stems)])
        whole, overall = self._semantic(vectors[0], known)
        opening = next((name for name in _OPENINGS if re.search(rf"\b{name}", " ".join(question.words[:3]))), "")
        own = [_form(wording, step, profile, opening) for step, profile in zip(steps, known, strict=True)]
        focus = np.stack([p.vectors[0] for p in known]) @ vectors[1]
        gist, nearest = self._usual(self.bank.gist_vectors @ vectors[1], known)
        alone = np.column_stack([whole, focus, gist, lexical, own])

        place = {step: at for at, step in enumerate(steps)}
        first, last = (np.array([place[route[end]] for route in routes]) for end in (0, -1))
        chained = np.array([len(route) > 1 for route in routes])[:, None]
        together = np.maximum(accounted[first], accounted[last])
        gains = [(together - accounted[end]).sum(1) for end in (first, last)]
        coverage = np.column_stack([together.mean(1), together.min(1), np.log1p((1 - together).sum(1)), *gains])
        rest = whole[last]
        for bridge, vector in zip(wording.bridges, vectors[2 + len(wording.stems) :], strict=True):
            through = chained[:, 0] & (first == place[bridge])
            rest[through] = self._semantic(vector, known)[0][last[through]]
        leading = np.column_stack([rest, gist[last], coverage[:, :1]])
        table = np.column_stack(
            [alone[last], alone[first] * chained, chained, coverage, rest, leading - leading.max(0)]
        )

        asked = [
            *overall,
            *nearest,
            *(opening == name for name in _OPENINGS),
            question.is_yes_no,
            question.has_subject,
            question.asks_for_things,
            re.search(r"(?<!\bin )\b(the|its|their|whoever)\b", question.text) is not None,
            any(word[0].isdigit() for word in question.words),
            np.log1p(len(question.content)),
        ]
        return np.hstack([table, np.tile(asked, (len(table), 1))]).astype(np.float32)

    def record_odds(self, vector: np.ndarray) -> float:
        """The log-odds that a question asks for something that only records hold, such as a supplier."""
        return float(self._probe("record", vector)[0])

    def _probe(self, name: str, vector: np.ndarray) -> np.ndarray:
        return self.probes[name][:, :-1] @ vector + self.probes[name][:, -1]

    def _semantic(self, vector: np.ndarray, known: Sequence[Profile]) -> tuple[np.ndarray, list[float]]:
        """How a whole question resembles each step [n, 8], and what it is like by itself."""
        bank = self.bank
        usual, nearest = self._usual(bank.wording_vectors @ bank.centred(vector), known)
        types = np.stack([p.types for p in known]) @ softmax(self._probe("answer", vector))
        similar = np.stack([p.vectors for p in known]) @ vector
        record = self.record_odds(vector) / 4
        return np.column_stack([similar, usual, types, np.log(types + 0.01) / 3]), [record, *nearest]

    def _usual(self, alike: np.ndarray, known: Sequence[Profile]) -> tuple[np.ndarray, list[float]]:
        """From the likeness to each wording [W]: that to each step's senses [n, 3], to any sense, and to none."""
        bank = self.bank
        alike = np.where(self.known_wordings, alike, -0.2)
        nearest = np.maximum.reduceat(alike, bank.starts)
        mean = np.add.reduceat(alike * self.known_wordings, bank.starts)
        mean /= np.maximum(np.add.reduceat(self.known_wordings, bank.starts, dtype=int), 1)
        inherited = (bank.kinship * nearest).max(1)
        likely = bank.kinship @ softmax(10 * nearest + 8 * mean)
        senses = np.stack([p.senses for p in known])
        table = np.column_stack([senses @ inherited, senses @ mean, np.log(senses @ likely + 1e-3) / 4])
        return table, [nearest[:-1].max(), nearest[-1]]


def _lexical(wording: Wording, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Word by word: each step's features [n, 8], and how far it accounts for each of the question's words [n, w]."""
    rows, accounted = [], []
    for profile, typical, akin in zip(wording.profiles, wording.typical, wording.akin, strict=True):
        alike = profile.words @ vectors.T
        same = sum(stem in wording.stems for stem in profile.stems) / len(profile.stems)
        labelled = akin.any(1).sum() / len(akin)
        by_label = [alike.max(1).sum() / len(alike), alike.max(), same, labelled, labelled > 0]
        by_sense = [typical.sum() / len(typical), (typical * wording.rarity).max()]
        rows.append([*by_label, *by_sense, (vectors @ profile.vectors[2]).max()])
        accounted.append(np.maximum(np.maximum((alike.max(0) - 0.25) / 0.75, akin.any(0)), 0.85 * typical))
    return np.array(rows), np.array(accounted)


def _akin(one: str, other: str) -> bool:
    """Whether two stems are forms of one word, as those of "supplier" and "supplies" are."""
    length = min(len(one), len(other))
    shared = max(length - 1, 4)
    return abs(len(one) - len(other)) < 4 and one[:shared] == other[:shared]


def holds(step: Step, key: str) -> bool:
    """Whether a value is found at the end of a step."""
    if step.backward:
        return any(key == key_of(thing.name) for column in step.columns for thing in column.cells)
    return any(key in column.holders for column in step.columns)


def _form(wording: Wording, step: Step, profile: Profile, opening: str) -> list[float]:
    """What the question's grammar says for a step."""
    question = wording.question
    stated = question.states_value and any(holds(step, key) for key in question.values)
    roles = {column.role for column in step.columns}
    types = dict(zip(TYPES, profile.types.tolist(), strict=True))
    expected = 2 * sum(types[name] for name in _OPENINGS[opening]) - 1 if _OPENINGS.get(opening) else 0
    # "The supplier of this" and "the firm that supplies it" refer to a value; "Who supplies this?" asks for it.
    text = " ".join(question.words[1:])
    phrases = (
        rf"((?<!\bin )\bthe( \w+){{0,2}}|\b(its|their|whoever|this)) {re.escape(word)}"
        for word in wording.explained[step]
    )
    refers = any(re.search(phrase, text) for phrase in phrases)
    grammar = [stated, expected, refers, direction(question, step), step.backward]
    return [*grammar, "name" in roles, "id" in roles, profile.familiarity, types["truth"]]


def direction(question: Question, step: Step) -> int:
    """1 where the word order agrees with a step's direction, -1 where it is opposed, 0 where it does not tell.

    "What does this eat?" reads `eats` forward, while "What eats this?" and "What is this eaten by?" read it backward.
    """
    label = [word for word in step.label.split() if word not in _FILLERS]
    if not label or not (label[0].endswith(("s", "ed")) or label[-1] in _PARTICLES):
        return 0
    verb, tokens = answer_key(label[0]).removesuffix("en"), question.words
    at = next((at for at, word in enumerate(tokens) if answer_key(word).removesuffix("en") == verb), None)
    if at is None:
        return 0
    before = [word for word in tokens[:at] if word not in _FILLERS]
    after = [word for word in tokens[at + 1 :] if word != "by" and word not in label]
    if before[-1:] == ["this"]:
        subject = True
    elif after[:1] == ["this"]:
        subject = False
    else:
        return 0
    turned = (label[-1] == "by") != ("by" in tokens)
    if not turned and not subject and tokens[at].endswith("ed") and label[-1] != "by" and label[0].endswith("ed"):
        return 1 if step.backward else 0  # "Who donated this?" also fits a column called Donated
    return 1 if (subject != turned) != step.backward else -1
