"""The API, with a real model behind it."""

import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
import tiny

from knowsight.errors import KnowsightError
from knowsight.server.api import create_app

KEEPER = "Who is the keeper of this animal?"


def table(keeper):
    return f"name,keeper\ncat,{keeper}\nrocket,Launch team\n".encode()


@pytest.fixture
def connect(start, example_photos):
    """Serve a guide, and return a function that asks it about the cat."""

    def connect(guide):
        address, cat = start(create_app(guide)), (example_photos / "cat.jpg").read_bytes()

        def ask(question=KEEPER, *files, photo=cat, **fields):
            form = {"data": {"question": question, **fields}, "files": [("photo", ("cat.jpg", photo)), *files]}
            return httpx.post(f"{address}/api/ask", **form, timeout=600)

        return ask

    return connect


def test_it_answers_as_python_does(connect, guide, example_photos):
    ask, question = connect(guide), "What does this animal like to drink?"
    answer = guide.ask(example_photos / "cat.jpg", question)
    assert ask(question).json() == answer.to_dict()
    cited = [fact.triple for path in answer.paths for fact in path.facts]
    after = guide.ask(example_photos / "cat.jpg", question, without=cited)
    assert ask(question, without=list(map("|".join, cited))).json() == after.to_dict() != answer.to_dict()
    assert ask(question, format="html").text == answer.to_html()


def test_eight_visitors_at_once_each_get_their_own_facts(connect, guide):
    ask = connect(guide)
    before = ask().json()

    def visit(number):
        return ask(KEEPER, ("facts", ("zoo.csv", table(f"Team {number}")))).json()

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(visit, range(8)))
    assert [answer["answer"] for answer in together] == [f"Team {number}" for number in range(8)]
    assert together == list(map(visit, range(8)))
    edit = {"head": "cat", "relation": "keeper", "tail": "Night shift"}
    assert ask(edits=json.dumps([edit])).json()["answer"] == "Night shift"
    assert ask().json() == before


def test_about_and_facts_only(connect, guide):
    ask, facts = connect(guide), ("facts", ("zoo.csv", b"id,name,keeper\nA1,cat,Day shift\nA2,cat,Night shift\n"))
    assert ask(KEEPER, facts).json()["status"] == "ambiguous"
    assert ask(KEEPER, facts, about="A2").json()["answer"] == "Night shift"
    assert ask("What season is it?", facts, about="A2", facts_only=True).json()["answer"] is None


def test_an_upload_names_no_file(connect, guide, example_photos, monkeypatch):
    """Only the example photo can tell which row the cat is, and it counts only where it is uploaded too."""
    monkeypatch.chdir(example_photos)
    ask, cat = connect(guide), example_photos / "cat.jpg"
    rows = f"id,keeper,photo\nQ1,Day shift,{cat}\nQ2,Night shift,cat.jpg\nQ3,Launch team,rocket.jpg\n".encode()
    named = ask(KEEPER, ("facts", (str(example_photos / "catalogue.csv"), rows)))
    assert (named.status_code, named.json()["answer"]) == (200, None)
    rows = b"id,keeper,photo\nQ2,Night shift,cat.jpg\nQ3,Launch team,rocket.jpg\n"
    photos = [("photos", (name, (example_photos / name).read_bytes())) for name in ("cat.jpg", "rocket.jpg")]
    sent = ask(KEEPER, ("facts", ("../up/zoo.csv", rows)), *photos).json()
    assert (sent["answer"], sent["paths"][0]["facts"][-1]["source"]) == ("Night shift", "zoo.csv:2")


def test_a_changed_file_is_read_again(connect, guide, tmp_path):
    file, other = tmp_path / "zoo.csv", ("facts", ("more.csv", b"name,colour\nbicycle,red\nboat,blue\n"))
    file.write_bytes(table("Day shift"))
    ask = connect(guide.with_facts([file]))
    assert ask().json()["answer"] == ask(KEEPER, other).json()["answer"] == "Day shift"
    file.unlink()
    assert ask().status_code == 503
    file.write_bytes(table("Night shift"))
    assert ask().json()["answer"] == ask(KEEPER, other).json()["answer"] == "Night shift"


def test_mistakes_get_their_status_and_cause(connect, guide):
    ask = connect(guide)
    for response, status, cause in [
        (ask(photo=b"not a photo"), 400, "cat.jpg is not an image"),
        (ask("  "), 400, "empty"),
        (ask("why " * 1000), 413, "limit"),
        (ask(without="cat|keeper"), 400, "HEAD|RELATION|TAIL"),
        (ask(KEEPER, ("facts", ("zoo.xlsx", b"PK\x03\x04 cut off"))), 400, "zoo.xlsx"),
        (ask(edits='[{"head": "cat"}]'), 422, "edits.0.relation"),
    ]:
        assert response.status_code == status
        assert cause in response.json()["error"]


def test_the_command_serves_on_loopback_until_interrupted():
    command = [Path(sys.executable).with_name("knowsight"), "serve", "--port", "0", "--model", "labels"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            assert httpx.get(f"{address}/api/info", timeout=120).json()["examples"] == 0
            server.send_signal(signal.SIGINT)
            assert "Traceback" not in server.communicate(timeout=60)[1]
        finally:
            server.kill()


def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(KnowsightError, match="cannot listen"):
        tiny.run("serve", "--port", taken.getsockname()[1])
