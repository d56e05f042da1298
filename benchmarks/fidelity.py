"""Whether cited facts matter, on OK-VQA's test questions.

python benchmarks/fidelity.py deletion [MODEL]    delete the top three paths' facts, or as many other nearby ones
python benchmarks/fidelity.py methods MODEL...    fidelity of each way to cite facts, beside random facts
"""

import argparse
import json
import random
from collections import Counter

from common import data_folder

from knowsight import Knowsight
from knowsight.datasets import catalog
from knowsight.evaluation.bootstrap import interval
from knowsight.evaluation.comparison import askable
from knowsight.explanation import fidelity
from knowsight.explanation.attention import attention_of
from knowsight.models.branches.paths import PathsBranch
from knowsight.models.paths.lexicon import answer_id
from knowsight.progress import track
from knowsight.text import answer_key


def share_error(model, query, answer):
    """How far any path's share of the answer's evidence is from that path's own term, or their sum from the whole."""
    branch = next(one for one in model.branches.values() if isinstance(one, PathsBranch))
    item = branch.prepare(query)
    scores = branch([item], {})
    keys = [answer_key(text) for text in scores.answers[0]]
    if answer_key(answer.answer) not in keys:
        return 0.0
    evidence = scores.logits[0, keys.index(answer_key(answer.answer))].double().exp().item()
    paths = scores.trace.paths
    own, by_walk = paths.answer == answer_id(answer.answer), Counter()
    for walk, term in zip(paths.facts[own].tolist(), paths.score[own].double().exp().tolist(), strict=True):
        by_walk[tuple(walk)] += term
    terms = sorted(by_walk.values(), reverse=True)
    shares = [path.share for path in branch.explain(item, scores, 0, answer.answer).paths]
    return max(abs(sum(shares) - 1), *(abs(s - term / evidence) for s, term in zip(shares, terms, strict=True)))


def deletion(guide, examples):
    chance, cited_hits, other_hits, errors = random.Random(0), [], [], [0.0]
    for example in track(examples, "Deleting facts"):
        query = guide.query(example)
        (answer,) = guide.model.answer([query])
        if answer.paths:
            errors.append(share_error(guide.model, query, answer))
        if answer.decided_by != "facts":
            continue
        cited = fidelity.facts_of(answer.paths[:3])
        others = fidelity.nearby_facts(guide.model, query, answer, cited, chance)
        for facts, hits in ((cited, cited_hits), (others, other_hits)):
            (after,) = guide.model.answer([fidelity.without(query, facts)])
            hits.append(100 * (fidelity.changed(answer, after) or after.confidence <= answer.confidence / 2))
    return {
        "questions": len(examples),
        "percent_decided_by_facts": 100 * len(cited_hits) / len(examples),
        "percent_changed_or_halved_by_top_three_paths": interval(cited_hits) if cited_hits else None,
        "percent_changed_or_halved_by_other_facts": interval(other_hits) if other_hits else None,
        "largest_error_of_a_share": max(errors),
    }


def methods(guide, examples):
    def by(method):
        def paths(query, answer):
            networks = attention_of(guide.model, query).values()
            found = [path for network in networks for path in network.paths(answer.answer, method)]
            return sorted(found, key=lambda path: -path.share)

        return paths

    attentive = any(hasattr(branch, "attention") for branch in guide.model.branches.values())
    ways = {method: by(method) for method in ("multiplied", "summed")} if attentive else None
    return fidelity.measure_explanations(guide.model, examples, guide.query, limit=None, methods=ways)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["deletion", "methods"])
    parser.add_argument("models", nargs="*", default=["default"])
    parser.add_argument("--limit", type=int, help="a fixed random sample of this many questions")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.models:
        guide = Knowsight.load(name)
        guide.model.requires_grad_(False)
        examples = askable(catalog.read("okvqa", data_folder()), guide)
        examples = random.Random(0).sample(examples, len(examples))[: arguments.limit]
        result = (deletion if arguments.measure == "deletion" else methods)(guide, examples)
        if arguments.json or arguments.measure == "deletion":
            print(json.dumps({"model": name, **result}), flush=True)
        else:
            print(name, fidelity.describe(result), sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
