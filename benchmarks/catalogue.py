"""Measure answers from a user's catalogue: whole, with rows withheld and cells blanked, and on unrelated questions.

A question that the facts leave to the trained model counts as wrong where the table has the answer, and as answered
where it has none.
"""

import csv
import json
import random
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from common import data_folder

from knowsight import Knowsight
from knowsight.answer import Answer
from knowsight.datasets.catalog import read
from knowsight.perception.photos import Photo
from knowsight.perception.scene import Scene
from knowsight.perception.store import FeatureStore
from knowsight.tables.user_facts import UserFacts
from knowsight.text import answer_key


def questions_in(path: Path) -> list[dict[str, Any]]:
    questions = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    store = FeatureStore()
    scenes = {image: Scene(Photo(path.parent / image), store=store) for image in {q["image"] for q in questions}}
    return [{**question, "scene": scenes[question["image"]]} for question in questions]


def is_right(answer: Answer | None, question: dict[str, Any]) -> bool:
    return answer is not None and (answer.answer or "").casefold() in map(str.casefold, question["answers"])


def folded(triple: Any) -> tuple[str, ...]:
    return tuple(part.casefold().replace("_", " ") for part in triple)


def whole(folder: Path, questions: list[dict[str, Any]]) -> None:
    facts = UserFacts.load([folder / "catalogue.csv", folder / "facts.csv"])
    facts.warm()
    by_kind, cited, times = defaultdict(list), [], []
    for question in questions:
        start = time.process_time()
        answer = facts.answer(question["question"], question["scene"])
        times.append(time.process_time() - start)
        by_kind[question["kind"]].append(is_right(answer, question))
        if answer and by_kind[question["kind"]][-1]:
            shown = {folded(fact.triple) for path in answer.paths for fact in path.facts}
            cited.append(shown >= set(map(folded, question["supporting_facts"])))
    right = np.mean([good for kind in by_kind.values() for good in kind])
    kinds = ", ".join(f"{kind} {np.mean(good):.1%}" for kind, good in by_kind.items())
    print(f"Right: {right:.1%} of {len(questions)} ({kinds}); supporting facts cited in {np.mean(cited):.1%}")
    print(f"Median processor time a question, with the photo encoded: {1000 * np.median(times):.0f} ms")


def withheld(folder: Path, questions: list[dict[str, Any]], seeds: int = 5) -> None:
    """Drop a third of the rows with every triple about them, and blank a tenth of the other cells."""
    tables = {}
    for name in ("catalogue.csv", "facts.csv"):
        with (folder / name).open(encoding="utf-8", newline="") as file:
            tables[name] = list(csv.reader(file))
    (header, *rows), triples = tables["catalogue.csv"], tables["facts.csv"]
    guessed, kept = [], []
    for seed in range(seeds):
        rng = random.Random(seed)
        gone = {row[0] for row in rng.sample(rows, len(rows) // 3)}
        left = [
            [row[0], *("" if rng.random() < 0.1 else cell for cell in row[1:])] for row in rows if row[0] not in gone
        ]
        others = [triple for triple in triples if not gone & {triple[0], triple[2]}]
        recorded = {folded((row[0], name, cell)) for row in left for name, cell in zip(header, row, strict=True)}
        recorded |= {folded(triple[:3]) for triple in others}
        with tempfile.TemporaryDirectory() as scratch:
            for name, content in (("catalogue.csv", [header, *left]), ("facts.csv", others)):
                with Path(scratch, name).open("w", encoding="utf-8", newline="") as file:
                    csv.writer(file).writerows(content)
            facts = UserFacts.load(sorted(Path(scratch).iterdir()))
        for question in questions:
            answer = facts.answer(question["question"], question["scene"])
            if recorded >= set(map(folded, question["supporting_facts"])):
                kept.append(is_right(answer, question))
            else:
                guessed.append((answer is None or answer.answer is not None, question["kind"] == "override"))
    given, everyday = np.array(guessed).T
    print(
        f"Withheld, {seeds} draws: {given.mean():.1%} of {len(given)} unanswerable questions get an answer "
        f"({given[~everyday].mean():.1%} without the everyday ones that a removed triple overrode); "
        f"{np.mean(kept):.1%} of the other {len(kept)} are right"
    )


def unrelated(folder: Path, questions: list[dict[str, Any]]) -> None:
    """Only the questions that the facts take over can change, so the default model is asked only those."""
    facts = UserFacts.load([folder / "catalogue.csv", folder / "facts.csv"])
    taken = [(q, answer) for q in questions if (answer := facts.answer(q["question"], q["scene"]))]
    print(f"OK-VQA photo track: {len(taken)} of {len(questions)} questions taken over", flush=True)
    guide, lost = Knowsight.load(), 0.0
    examples = {example.id: example for example in read("okvqa", data_folder(), "test")}
    for question, answer in taken:
        credits = {answer_key(text): credit for text, credit in examples[question["id"]].credits().items()}
        alone = guide.ask(question["scene"], question["question"])
        lost += credits.get(answer_key(alone.answer or ""), 0) - credits.get(answer_key(answer.answer or ""), 0)
    print(f"Points lost by the default model, on stemmed answers: {100 * lost / len(questions):.2f}")


def main() -> None:
    folder = data_folder() / "catalogue"
    questions = questions_in(folder / "questions.jsonl")
    whole(folder, questions)
    withheld(folder, questions)
    unrelated(folder, questions_in(data_folder() / "okvqa" / "photo_test.jsonl"))


if __name__ == "__main__":
    main()
