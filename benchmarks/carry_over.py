"""Whether the gain over stock BLIP-VQA holds on other data sets: carry_over.py [MODEL...].

Both samples are of photos that none of the shipped models' training saw: A-OKVQA training questions that were kept
back, and FVQA questions, which have one reference each.
"""

import json
import random
import sys

import numpy as np
from accuracy import peer_answers
from common import data_folder, use_scripts

from knowsight import Knowsight
from knowsight.datasets.catalog import read, training_examples
from knowsight.evaluation.bootstrap import interval
from knowsight.evaluation.lemma import lemma_credit
from knowsight.progress import track

use_scripts()
from shipped_questions import branch_questions, gate_questions  # noqa: E402

PEER = "stock-blip-bfloat16"


def samples(data):
    used = {example.photo_id for example in branch_questions(data) + gate_questions(data)}
    aokvqa = [example for example in training_examples("aokvqa", data) if not example.extra["difficult"]]
    for name, examples, count in (("aokvqa", aokvqa, 500), ("fvqa", read("fvqa", data, "all"), 300)):
        fresh = [example for example in examples if example.photo and example.photo_id not in used]
        yield name, random.Random(0).sample(fresh, min(count, len(fresh)))


def credits(examples, answers):
    references = (example.answers * (4 if len(example.answers) == 1 else 1) for example in examples)
    return 100 * np.array([lemma_credit(answer, given) for answer, given in zip(answers, references, strict=True)])


if __name__ == "__main__":
    for name, examples in samples(data_folder()):
        theirs = credits(examples, peer_answers(PEER, examples))
        result = {"dataset": name, "questions": len(examples), PEER: round(theirs.mean(), 1)}
        for model in sys.argv[1:] or ["default", "fast"]:
            guide = Knowsight.load(model)
            ours = credits(examples, [guide.answer([guide.query(e)])[0].answer for e in track(examples, model)])
            result[model] = {"lemma": round(ours.mean(), 1), "gain": np.round(interval(ours - theirs), 1).tolist()}
        print(json.dumps(result), flush=True)
