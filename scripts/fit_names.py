"""Fit the weights with which a row's name is accepted as what a photo shows: fit_names.py DATA.

It prints them for `tables.appearance.WEIGHTS`.
On OK-VQA's training photos, the subject is the detected object that SigLIP also ranks first, and the four best other
classes stand for rows that must be refused. The detections are model-labelled.
"""

import json
import sys
from pathlib import Path

import numpy as np
from train_matcher import linear

from knowsight.datasets.catalog import training_examples
from knowsight.perception.scene import Scene
from knowsight.perception.store import FeatureStore
from knowsight.pretrained.siglip import siglip
from knowsight.tables.appearance import Backdrop, vectors_of

ALLOWANCE = 0.6
"""Added to the bias: a real table seldom holds all four of the nearest wrong classes."""


def main() -> None:
    data, store = Path(sys.argv[1]), FeatureStore()
    records = map(json.loads, (data / "okvqa" / "labels_by_detector.jsonl").read_text().splitlines())
    detected = {f"coco:{record['image_id']}": record.get("coco_objects", []) for record in records}
    classes = sorted({name for names in detected.values() for name in names} - {"person"})
    vectors = vectors_of(classes)
    clues, labels = [], []
    for example in {e.photo_id: e for e in training_examples("okvqa", data) if e.photo}.values():
        photo, present = siglip().embed_scene(Scene.of(example, store)), detected[example.photo_id]
        (logit, subject), *others = sorted(zip(siglip().logits(photo, vectors).tolist(), classes, strict=True))[::-1]
        if subject in present:
            wrong = [(value, name) for value, name in others if name not in present or value < logit - 2][:4]
            backdrop = Backdrop(photo)
            clues += [backdrop.clues(name, value) for value, name in [(logit, subject), *wrong]]
            labels += [1, *[0] * len(wrong)]
    [weights] = linear(np.array(clues), labels, 1, 1e-5)
    weights[-1] += ALLOWANCE
    accepted, shown = np.array(clues) @ weights[:-1] + weights[-1] > 0, np.array(labels, bool)
    print("WEIGHTS =", tuple(round(float(weight), 2) for weight in weights))
    print(f"Accepted: {accepted[shown].mean():.1%} of {shown.sum()} subjects, {accepted[~shown].mean():.1%} of others")


if __name__ == "__main__":
    main()
