"""Where a question's paths start, and the facts that lead away from there."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from knowsight.knowledge.echoes import echoes
from knowsight.knowledge.linking import STOP_WORDS, link
from knowsight.knowledge.view import Knowledge, Steps
from knowsight.models.base import Query
from knowsight.models.branches.reading import Reading, read
from knowsight.pretrained.minilm import text_encoder
from knowsight.text import concept_id, words

START_FEATURES = 8
STEP_FEATURES = 8
_MOST_MENTIONS = 24


@dataclass(frozen=True)
class Neighbourhood:
    """S concepts that were seen or mentioned, and the first steps from them."""

    reading: Reading
    words: Tensor  # [n, E] static vectors of the question's content words, float16
    knowledge: Knowledge
    starts: np.ndarray  # [S] concept ids
    start_features: np.ndarray  # [S, START_FEATURES]: seen, confidence, its log, rank, mentioned, place, two echoes
    steps: Steps
    step_features: np.ndarray  # [steps, STEP_FEATURES]
    question: str
    choices: tuple[str, ...]


def neighbourhood(query: Query, encoder: str, forward: int, backward: int, echoed: int) -> Neighbourhood:
    reading, knowledge, plain = read(query, encoder), query.knowledge, words(query.question)
    rows: dict[int, list[float]] = {}
    for rank, symbol in enumerate(reading.symbols):
        sure = max(symbol.confidence, 1e-3)
        for concept in _concepts(symbol.concept, knowledge):
            rows.setdefault(concept, [1, sure, np.log(sure) / 3, 1 / (1 + rank), 0, 0, 0, 0])
    for mention in link(query.question, knowledge)[:_MOST_MENTIONS]:
        rows.setdefault(mention.id, [0] * START_FEATURES)[4:6] = 1, mention.stop / len(plain)
    starts = np.array(list(rows), np.int64)
    features = np.array(list(rows.values()), np.float32).reshape(-1, START_FEATURES)
    steps = knowledge.steps(starts, forward, backward)
    steps = select(steps, steps.end != starts[steps.start])
    if echoed:
        echo = echoes(query.question, starts[features[:, 0] > 0], knowledge, echoed)
        back = echo.steps._replace(start=echo.steps.start + len(starts))
        steps = Steps(*map(np.concatenate, zip(steps, back, strict=True)))
        starts = np.concatenate([starts, echo.ids])
        features = np.concatenate([features, np.pad(echo.overlap, ((0, 0), (6, 0)))])
    vectors = text_encoder(encoder).word_vectors([word for word in plain if word not in STOP_WORDS] or [query.question])
    described = step_features(steps, starts, features, steps)
    return Neighbourhood(
        reading, vectors.half(), knowledge, starts, features, steps, described, query.question, query.choices
    )


def select(steps: Steps, kept: np.ndarray) -> Steps:
    return Steps(*(column[kept] for column in steps))


def step_features(steps: Steps, starts: np.ndarray, start_features: np.ndarray, first: Steps) -> np.ndarray:
    """[steps, STEP_FEATURES]: the fact itself, and how its end stands to the photo and the question.

    The last two count the first steps that reach the same end from things seen and from things mentioned. That is
    how "giraffe, native to, Africa" gains from "Africa, is a, continent".
    """
    ends, at = np.unique(np.concatenate([steps.end, starts, first.end]), return_inverse=True)
    own, start, reached = np.split(at, [len(steps.end), len(steps.end) + len(starts)])
    roles = start_features[:, [1, 4]]
    columns = [steps.weight, steps.backward, np.log1p(steps.fan) / 4, ~steps.backward * steps.weight]
    columns += [np.bincount(start, role, len(ends))[own] for role in roles.T]
    columns += [np.log1p(np.bincount(reached, role[first.start], len(ends)))[own] for role in roles.T]
    return np.stack(columns, 1).astype(np.float16)


def _concepts(label: str, knowledge: Knowledge) -> list[int]:
    """The concept that a label names; failing that the last one within it, as "cat" for "tabby cat"."""
    if knowledge.has([whole := concept_id(label)])[0]:
        return [whole]
    return [mention.id for mention in link(label, knowledge)[-1:]]
