"""The server under use, with OK-VQA's test photos.

python benchmarks/server.py callers        eight callers at once beside one, and how soon refusals come
python benchmarks/server.py memory         the server's memory over 1,000 requests
python benchmarks/server.py explanation    the explanation's share of the time of an answer
"""

import argparse
import http.client
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
from common import data_folder

from knowsight.datasets import catalog
from knowsight.progress import track


@contextmanager
def serving(model):
    command = [Path(sys.executable).with_name("knowsight"), "serve", "--port", "0", "--model", model]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with httpx.Client(base_url=server.stdout.readline().strip(), timeout=600) as client:
                yield client, psutil.Process(server.pid)
        finally:
            server.terminate()


def post(client, photo, question, table=None, **fields):
    files = {"photo": photo.read_bytes(), **({"facts": ("visitor.csv", table)} if table else {})}
    return client.post("/api/ask", data={"question": question, **fields}, files=files)


def callers(model, examples, count=40):
    with serving(model) as (client, _):

        def ask(example):
            start = time.perf_counter()
            response = post(client, example.photo, example.question)
            return response.status_code, response.json(), time.perf_counter() - start

        alone = list(map(ask, examples[:count]))
        with ThreadPoolExecutor(8) as pool:
            together = list(pool.map(ask, examples[:count]))
        with ThreadPoolExecutor(24) as pool:
            refused = [seconds for status, _, seconds in pool.map(ask, examples[:24]) if status == 503]
        connection = http.client.HTTPConnection(client.base_url.host, client.base_url.port)
        start = time.perf_counter()
        connection.request("POST", "/api/ask", headers={"Content-Length": str(2**40)})
        oversized = {"status": connection.getresponse().status, "seconds": time.perf_counter() - start}
        return {
            "questions": count,
            "identical": sum(
                one[:2] == other[:2] and one[0] == 200 for one, other in zip(alone, together, strict=True)
            ),
            "of_24_at_once": {"refused_with_503": len(refused), "slowest_refusal_seconds": max(refused, default=None)},
            "oversized": oversized,
        }


def memory(model, examples, count=1000):
    """Each visitor asks 20 new questions about a new photo, half for the page; one visitor in five brings a table."""
    with serving(model) as (client, server):
        megabytes = {}
        for number in track(range(count), "Requests"):
            visitor = number // 20
            table = None if visitor % 5 else f"name,keeper\ngiraffe,Keeper {visitor}\nzebra,Team {visitor}\n".encode()
            question, shape = examples[number % len(examples)].question, ("json", "editable")[number % 2]
            post(client, examples[visitor].photo, question, table, format=shape).raise_for_status()
            if (number + 1) % (count // 10) == 0:
                megabytes[number + 1] = round(server.memory_info().rss / 2**20)
        return {"resident_megabytes_after": megabytes}


def explanation(model, examples, count=40):
    """All that `Model.answer` does after the scores are known counts as explanation, and so does the page."""
    from knowsight import Knowsight

    guide, spent = Knowsight.load(model), dict.fromkeys(("ask", "answer", "run", "page"), 0.0)

    def timed(name, function):
        def call(*arguments):
            start = time.perf_counter()
            result = function(*arguments)
            spent[name] += time.perf_counter() - start
            return result

        return call

    guide.ask(examples[-1].photo, examples[-1].question).to_html()
    guide.model.run, guide.model.answer = timed("run", guide.model.run), timed("answer", guide.model.answer)
    for example in examples[:count]:
        timed("page", timed("ask", guide.ask)(example.photo, example.question).to_html)()
    evidence = spent["answer"] - spent["run"]
    parts = {"answer": spent["ask"] - evidence, "evidence": evidence, "page": spent["page"]}
    return {
        "milliseconds": {name: 1000 * seconds / count for name, seconds in parts.items()},
        "percent_added": 100 * (evidence + spent["page"]) / parts["answer"],
    }


def main():
    measures = {measure.__name__: measure for measure in (callers, memory, explanation)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--model", default="default")
    parser.add_argument("--count", type=int, help="how many questions")
    arguments = parser.parse_args()
    examples = list({one.photo: one for one in catalog.read("okvqa", data_folder()) if one.photo}.values())
    count = [arguments.count] if arguments.count else []
    print(json.dumps({"model": arguments.model, **measures[arguments.measure](arguments.model, examples, *count)}))


if __name__ == "__main__":
    main()
