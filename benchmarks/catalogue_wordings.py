"""Ask model-written questions of five model-written catalogues, with the thing given as a label in place of a photo.

The matcher is not trained on them. A file in benchmarks/catalogues/ holds three blocks: a table, some triples, and
the thing asked about followed by lines of `answer: question|question`, where "model" is a question to leave alone.
"""

import sys
import time
from pathlib import Path

import numpy as np

from knowsight.perception.scene import Scene
from knowsight.tables.user_facts import Upload, UserFacts


def main() -> None:
    outcomes, times = [], []
    for path in sorted(Path(__file__).with_name("catalogues").glob("*.txt")):
        table, triples, asked = path.read_text(encoding="utf-8").strip().split("\n\n")
        files = {"table.csv": table, "triples.csv": f"head,relation,tail\n{triples}"}
        facts = UserFacts.load([Upload(name, text.encode()) for name, text in files.items()])
        facts.warm()
        thing, *lines = asked.splitlines()
        for expected, questions in (line.split(": ", 1) for line in lines):
            for question in questions.split("|"):
                start = time.process_time()
                answer = facts.answer(question, Scene(labels=(thing,)))
                times.append(time.process_time() - start)
                given = "model" if answer is None else answer.answer or answer.status
                outcomes.append(given == expected)
                if given != expected:
                    print(f"{path.stem}: {question} -> {given}, not {expected}", file=sys.stderr)
    middle, slow = 1000 * np.percentile(times, [50, 95])
    print(f"{np.mean(outcomes):.1%} of {len(outcomes)} right; {middle:.0f} ms a question, 95% within {slow:.0f} ms")


if __name__ == "__main__":
    main()
