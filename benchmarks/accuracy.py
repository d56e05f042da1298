"""Accuracy of the shipped models on OK-VQA test: accuracy.py [default] [fast] [labels] [--peer NAME] [--out DIR].

`default` and `fast` run on the photo track (the questions whose photo is on disk) beside a stock model, `labels`
on all questions without pixels. Each ablation takes one branch away from the trained gate.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from common import data_folder
from PIL import Image

from knowsight import Knowsight
from knowsight.evaluation.bootstrap import interval
from knowsight.evaluation.calibration import calibration, plot_coverage
from knowsight.evaluation.predictions import Prediction
from knowsight.evaluation.score import Benchmark
from knowsight.files import cache_dir
from knowsight.progress import track


def peer_answers(peer, examples):
    """Kept in the cache, as they take a while and never change."""
    from stock import PEERS

    path, ask = cache_dir("benchmarks") / f"{peer}.jsonl", None
    with path.open("a+", encoding="utf-8") as file:
        file.seek(0)
        known = dict(map(json.loads, file))
        for example in track([example for example in examples if example.id not in known], peer):
            ask = ask or PEERS[peer]()
            known[example.id] = ask(example.photo, example.question)
            print(json.dumps([example.id, known[example.id]]), file=file, flush=True)
    return [known[example.id] for example in examples]


def credits(benchmark, examples, answers):
    rows = [Prediction.from_line({"id": e.id, "answer": answer}) for e, answer in zip(examples, answers, strict=True)]
    earned = benchmark.score(rows).credits
    return {metric: 100 * np.array([one[metric] for one in earned]) for metric in ("accuracy", "lemma")}


def means(scored):
    return {metric: round(float(scored[metric].mean()), 2) for metric in ("accuracy", "lemma")}


def paired(ours, theirs):
    return {metric: np.round(interval(ours[metric] - theirs[metric]), 2).tolist() for metric in ("accuracy", "lemma")}


def measure(name, benchmark, peer, out):
    guide = Knowsight.load(name)
    pixels = "pixels" in guide.model.recipe.needs
    examples = [example for example in benchmark.examples if example.photo or not pixels]
    answers, ablated = [], {branch: [] for branch in guide.model.branches}
    for example in track(examples, name):
        query = guide.query(example)
        run = guide.model.run([query])
        answers += guide.model.conclude([query], run)
        for branch, found in ablated.items():
            best = guide.model.fusion({key: part for key, part in run.scores.items() if key != branch}).top(0, 1)
            found.append(best[0][0] if best else "")

    scored = credits(benchmark, examples, [answer.answer for answer in answers])
    earned, confidences = (scored["lemma"] / 100).tolist(), [answer.confidence for answer in answers]
    result = {"model": name, "questions": len(examples), **means(scored)}
    for branch, found in ablated.items():
        without = credits(benchmark, examples, found)
        result[f"without_{branch}"] = {**means(without), "gain": paired(scored, without)}
    result["calibration"] = calibration(confidences, earned)
    result["decided_by_facts"] = round(100 * np.mean([answer.decided_by == "facts" for answer in answers]), 1)
    result["right_with_a_path"] = round(
        100 * np.mean([bool(a.paths) for a, c in zip(answers, earned, strict=True) if c]), 1
    )
    if pixels:
        large = np.array([max(Image.open(example.photo).size) > 256 for example in examples])
        result["large_photos"] = {"questions": int(large.sum()), **means({k: v[large] for k, v in scored.items()})}
    if pixels and peer != "none":
        theirs = credits(benchmark, examples, peer_answers(peer, examples))
        result[peer] = {**means(theirs), "large_photos": means({k: v[large] for k, v in theirs.items()})}
        result[peer]["gain"] = paired(scored, theirs)
    if out:
        out.mkdir(parents=True, exist_ok=True)
        plot_coverage(confidences, earned, out / f"{name}-coverage.png")
        lines = (json.dumps({"id": e.id, **answer.to_dict()}) for e, answer in zip(examples, answers, strict=True))
        (out / f"{name}.jsonl").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["default", "fast", "labels"])
    parser.add_argument("--peer", default="stock-blip", help="one of stock.py's, or none")
    parser.add_argument("--out", type=Path, help="a folder for the predictions and the plots of coverage")
    options = parser.parse_args()
    okvqa = Benchmark.open("okvqa", data_folder())
    for model in options.models:
        print(json.dumps(measure(model, okvqa, options.peer, options.out)), flush=True)
