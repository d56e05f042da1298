"""Time and memory of the shipped models beside the stock ones: speed.py [QUESTIONS] [SYSTEM...].

Each system runs in a process of its own on the same random photo-track questions, each about a new photo.
Second questions are timed on photos that two data sets ask about. Nothing comes from the feature store.
Run it on an idle machine.
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

from common import data_folder

from knowsight.datasets.catalog import read

ROOT = Path(__file__).parents[1]
SYSTEMS = ["stock-blip", "default", "fast", "stock-blip-bfloat16", "stock-smolvlm"]
WARM_UP = 3


def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def pairs():
    """Two questions on one photo: A-OKVQA's, then OK-VQA's."""
    first = {example.photo: example for example in read("aokvqa", data_folder(), "train") if example.photo}
    return [(first[e.photo], e) for e in read("okvqa", data_folder(), "test") if e.photo in first]


def measure(system, count):
    by_photo = {example.photo: example for example in read("okvqa", data_folder(), "test") if example.photo}
    examples = random.Random(0).sample(list(by_photo.values()), count + WARM_UP)
    result = {"system": system}
    if system.startswith("stock"):
        from stock import PEERS

        ask = PEERS[system]()
        times = [seconds(ask, example.photo, example.question) for example in examples]
    else:
        from knowsight import Knowsight
        from knowsight.batch import predict_file

        guide = Knowsight.load(system)
        times = [seconds(guide.ask, example.photo, example.question) for example in examples]
        again = []
        for first, second in pairs()[:count]:
            guide.ask(first.photo, first.question)
            again.append(seconds(guide.ask, second.photo, second.question))
        result["second_question"] = fmean(again)
        with tempfile.TemporaryDirectory() as folder:
            rows = ({"id": e.id, "image": str(e.photo), "question": e.question} for e in examples[WARM_UP:])
            Path(folder, "in").write_text("\n".join(map(json.dumps, rows)))
            fresh = Knowsight.load(system)
            result["predict"] = seconds(predict_file, fresh, Path(folder, "in"), Path(folder, "out")) / count
    return result | {"new_photo": fmean(times[WARM_UP:]), "peak_gb": resource.getrusage(0).ru_maxrss / 2**20}


def whole(*command):
    """The median of three runs of a whole command."""
    return median(
        seconds(lambda: subprocess.run([sys.executable, *command], check=True, capture_output=True)) for _ in range(3)
    )


def main(count, systems):
    asked = [ROOT / "examples" / "coffee.jpg", "Which country is this drink from?"]
    stock = None
    for system in systems:
        child = subprocess.run(
            [sys.executable, __file__, "--one", system, str(count)], check=True, stdout=subprocess.PIPE
        )
        result = json.loads(child.stdout)
        if system == "stock-blip":
            stock, result["command"] = result["new_photo"], whole(Path(__file__).with_name("stock.py"), *asked)
        elif not system.startswith("stock"):
            result["command"] = whole("-m", "knowsight", "ask", *asked, "--model", system)
        if stock:
            timed = [key for key in ("new_photo", "second_question", "predict") if key in result]
            result |= {f"{key}_speedup": stock / result[key] for key in timed}
        print(json.dumps({key: round(v, 3) if isinstance(v, float) else v for key, v in result.items()}), flush=True)
    print(json.dumps({"system": "--help", "command": round(whole("-m", "knowsight", "--help"), 3)}))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(measure(sys.argv[2], int(sys.argv[3]))))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 40, sys.argv[2:] or SYSTEMS)
