"""Load 1,000,000 generated questions in each data set's own layout, then read regions for some of them from disk.

Each data set is loaded in a process of its own, whose peak memory includes PyTorch. Files are deleted afterwards.
"""

import argparse
import json
import multiprocessing
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import msgspec

QUESTIONS_A_PHOTO = 5
STORED_PHOTOS = 4000


def question(number):
    return f"What colour is the thing number {number} to the left of the table?"


def write_rows(path, opening, rows, closing):
    with path.open("wb") as file:
        file.write(opening + next(rows))
        file.writelines(b", " + row for row in rows)
        file.write(closing)


def write_vqav2(folder, count):
    def row(number, **fields):
        return msgspec.json.encode({"image_id": number // QUESTIONS_A_PHOTO, "question_id": number, **fields})

    votes = [
        [{"answer": f"answer {at + vote % 3}", "answer_confidence": "yes", "answer_id": vote} for vote in range(1, 11)]
        for at in range(3000)
    ]
    votes = [msgspec.Raw(json.dumps(ten)) for ten in votes]
    kinds = {"question_type": "what color is the", "answer_type": "other", "multiple_choice_answer": "answer 0"}
    questions = (row(number, question=question(number)) for number in range(count))
    annotations = (row(number, answers=votes[number % 3000], **kinds) for number in range(count))
    write_rows(folder / "v2_OpenEnded_mscoco_train2014_questions.json", b'{"questions": [', questions, b"]}")
    write_rows(folder / "v2_mscoco_train2014_annotations.json", b'{"annotations": [', annotations, b"]}")


def write_gqa(folder, count):
    step = {"operation": "relate", "dependencies": [0], "argument": "furniture,to the left of,s (1234567)"}
    fixed = {
        "semantic": [step] * 3,
        "semanticStr": "select: table (1234567)->relate: furniture,to the left of,s (1234567) [0]->query: color [1]",
        "annotations": {"answer": {"0": "1234567"}, "question": {"8": "1234567"}, "fullAnswer": {"1": "1234567"}},
        "types": {"detailed": "relS", "semantic": "rel", "structural": "query"},
        "groups": {"global": "color", "local": "15-table_to the left of,s"},
        "fullAnswer": "The thing to the left of the table is brown.",
        "isBalanced": True,
    }

    def row(number):
        own = {"question": question(number), "imageId": str(number // QUESTIONS_A_PHOTO), "answer": f"a{number % 1800}"}
        related = {"entailed": [str(number + at) for at in range(1, 6)], "equivalent": [str(number)]}
        return b'"%d": %s' % (number, msgspec.json.encode(fixed | own | related))

    write_rows(folder / "train_balanced_questions.json", b"{", map(row, range(count)), b"}")


def write_own(folder, count):
    def row(number):
        fields = {"image": f"{number // QUESTIONS_A_PHOTO}.jpg", "question": question(number)}
        return msgspec.json.encode({**fields, "answers": [f"answer {number % 3000}"] * 3}) + b"\n"

    with (folder / "train.jsonl").open("wb") as file:
        file.writelines(map(row, range(count)))


def memory(field):
    """Gigabytes, from Linux's account of this process."""
    [line] = [line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field)]
    return round(int(line.split()[1]) / 2**20, 2)


def measure(name, folder):
    import torch

    from knowsight.datasets.catalog import training_examples
    from knowsight.perception.regions import Regions, regions, store_name
    from knowsight.perception.scene import Scene
    from knowsight.perception.store import FeatureStore

    wall, cpu = time.perf_counter(), time.process_time()
    examples = training_examples(name, folder)
    result = {"dataset": name, "questions": len(examples), "seconds": round(time.perf_counter() - wall, 1)}
    result |= {
        "cpu_seconds": round(time.process_time() - cpu, 1),
        "peak_gb": memory("VmHWM"),
        "kept_gb": memory("VmRSS"),
    }

    store, some = FeatureStore(folder / "store"), examples[: STORED_PHOTOS * QUESTIONS_A_PHOTO]
    packed = Regions(torch.rand(36, 4), torch.rand(36, 2048).half(), ("",) * 36, torch.ones(36)).pack()
    for example in some[::QUESTIONS_A_PHOTO]:
        store.put(store_name("generated"), example.photo_id, packed)
    scenes = [Scene.of(example, store) for example in random.sample(some, len(some))]
    cpu = time.process_time()
    gigabytes = sum(regions(scene, "generated").features.nbytes for scene in scenes) / 2**30
    rate = round(len(scenes) / (time.process_time() - cpu))
    return result | {"regions_read_gb": round(gigabytes, 1), "photos_a_second": rate, "then_kept_gb": memory("VmRSS")}


def main():
    writers = {"vqav2": write_vqav2, "gqa": write_gqa, "own": write_own}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=1_000_000)
    parser.add_argument("--datasets", nargs="+", default=list(writers), choices=list(writers))
    options = parser.parse_args()
    for name in options.datasets:
        with (
            tempfile.TemporaryDirectory() as root,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            (folder := Path(root, name)).mkdir()
            writers[name](folder, options.questions)
            megabytes = round(sum(path.stat().st_size for path in folder.iterdir()) / 2**20)
            print(json.dumps({**pool.submit(measure, name, folder).result(), "files_mb": megabytes}), flush=True)


if __name__ == "__main__":
    main()
