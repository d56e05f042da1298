"""Whole answers on model-written catalogues that nothing was trained on: catalogue_unseen.py [tuning].

The thing is given as a label in place of a photo. Six in seven questions for a column use no word of its header.
The rules in `tables.answering` were tuned on one half of these catalogues; the other half is measured by default.
"""

import sys
from collections import Counter, defaultdict

from common import use_scripts

from knowsight.perception.scene import Scene
from knowsight.tables.user_facts import Upload, UserFacts

use_scripts()
from written_catalogues import CHECK, written  # noqa: E402


def outcome(facts, question, thing, expected):
    answer = facts.answer(question, Scene(labels=(thing,)))
    if answer is None or answer.answer is None:
        return "declined" if answer else "left to the model"
    return "right" if answer.answer in expected else "another value"


def outcomes(tables):
    for table in tables:
        facts = UserFacts.load([Upload("things.csv", table.csv.encode())])
        for header, questions in table.questions.items():
            for at, question in enumerate(questions):
                thing = table.things[at % 3]
                if header not in table.values:
                    yield header, question, outcome(facts, question, thing, ())
                    continue
                value = table.values[header][at % 3]
                kind = "reworded" if at else "direct"
                yield kind, question, outcome(facts, question, thing, (value, value.lower()))
                yield "no such row", question, outcome(facts, question, "something else", ())


if __name__ == "__main__":
    counts = defaultdict(Counter)
    for kind, _, found in outcomes(written(CHECK)[sys.argv[1:] != ["tuning"] :: 2]):
        counts[kind][found] += 1
    for kind, found in counts.items():
        print(
            f"{kind}, {found.total()}:", ", ".join(f"{name} {n / found.total():.1%}" for name, n in found.most_common())
        )
