"""A table of 4,000 rows with meaningless names and a COCO photo each, asked about with altered copies of the photos.

The first run indexes the photos, which takes a few minutes; later runs find them in the cache.
"""

import argparse
import csv
import io
import json
import random
import tempfile
import time
from pathlib import Path

import numpy as np
from common import data_folder
from PIL import Image, ImageEnhance

from knowsight.perception.photos import Photo
from knowsight.perception.scene import Scene
from knowsight.tables.user_facts import UserFacts

HEADER = ["Object number", "Title", "Donor", "Location", "Insured value", "Photo"]
QUESTIONS = {2: "Who is the donor of this?", 3: "What is the location of this?", 4: "What is its insured value?"}


def altered(path: Path, rng: random.Random) -> Scene:
    """Turned by up to 20 degrees, one in five also on its side; cropped to 60-90% each way; relit; saved as JPEG."""
    image = Photo(path).image.rotate(rng.uniform(-20, 20), Image.Resampling.BILINEAR)
    width, height = rng.uniform(0.6, 0.9) * image.width, rng.uniform(0.6, 0.9) * image.height
    left, top = rng.uniform(0, image.width - width), rng.uniform(0, image.height - height)
    image = image.crop((left, top, left + width, top + height))
    image = image.rotate(rng.choice([90, 180, 270]), expand=True) if rng.random() < 0.2 else image
    for change in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = change(image).enhance(rng.uniform(0.6, 1.4))
    saved = io.BytesIO()
    image.save(saved, "JPEG", quality=75)
    return Scene(Photo(saved.getvalue()))


def loaded(path: Path, rows: list[list[str]]) -> tuple[UserFacts, float]:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([HEADER, *rows])
    start = time.process_time()
    facts = UserFacts.load([path])
    facts.warm()
    return facts, time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=500)
    queries = parser.parse_args().queries
    rng = random.Random(7)
    data = data_folder().resolve()
    tests = [(data / name).read_text().splitlines() for name in ("okvqa/photo_test.jsonl", "catalogue/questions.jsonl")]
    taken = {Path(json.loads(line)["image"]).name for lines in tests for line in lines}
    photos = [photo for photo in sorted((data / "coco").glob("*.jpg")) if photo.name not in taken]
    random.Random(0).shuffle(photos)
    photos, strangers = photos[:4000], rng.sample(photos[4000:], queries // 5)
    rows = [
        [f"{1950 + at % 70}.{at}", f"Zx{at:x}q", f"Donor {at}", f"Case {at}", f"€{at}.50", str(photo)]
        for at, photo in enumerate(photos)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "museum.csv")
        print(f"First load: {loaded(path, rows)[1]:.1f} s of processor time")
        rows[17][2] = "Another donor"
        facts, seconds = loaded(path, rows)
    print(f"Reload after one row is edited: {seconds:.1f} s", flush=True)
    results, pinned, times = [], [], []
    for at in rng.sample(range(len(rows)), queries):
        column, scene = rng.choice(list(QUESTIONS)), altered(photos[at], rng)
        start = time.process_time()
        answer = facts.answer(QUESTIONS[column], scene)
        times.append(time.process_time() - start)
        results.append((answer.answer == rows[at][column], answer.confidence > 0.9) if answer else (False, False))
        answer = facts.answer(QUESTIONS[column], Scene(Photo(strangers[0])), about=rows[at][0])
        pinned.append(answer is not None and answer.answer == rows[at][column])
    right, sure = np.array(results).T
    print(f"Top-1: {right.mean():.1%} of {queries}; over 0.9 sure: {sure.mean():.1%}, right {right[sure].mean():.1%}")
    print(f"With the id given: {np.mean(pinned):.1%}; median {1000 * np.median(times):.0f} ms a new photo", flush=True)
    answers = [facts.answer(QUESTIONS[2], altered(photo, rng)) for photo in strangers]
    print(f"Answered, though of no row: {sum(a is None or a.answer is not None for a in answers)} of {len(answers)}")


if __name__ == "__main__":
    main()
