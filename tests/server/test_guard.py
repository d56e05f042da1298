"""What the server refuses before any model runs."""

import csv
import http.client
import io
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import httpx
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st

from knowsight.answer import Answer
from knowsight.server.api import create_app
from knowsight.server.edits import Edit, to_csv

FORM = {"data": {"question": "What is it?"}, "files": {"photo": ("a.jpg", b"pixels")}}


class Echo:
    """Answers with the question, once `go` is set."""

    def __init__(self):
        self.go = threading.Event()
        self.go.set()

    def refresh(self):
        pass

    def with_facts(self, facts):
        return self

    def ask(self, photo, question, **options):
        assert self.go.wait(30)
        return Answer(question, 1.0)


@pytest.fixture(scope="module")
def client():
    return TestClient(create_app(Echo(), host_names=["Museum.test"]), "http://127.0.0.1:8000")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "museum.test", "Origin": "https://museum.test"}, 200),
        ({"Host": "rebound.test:8000", "Origin": "http://rebound.test:8000"}, 403),
        ({"Host": "127.0.0.1.rebound.test"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "http://elsewhere.test"}, 403),
        ({"Origin": "http://127.0.0.1:9000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_only_its_own_pages_and_plain_clients_may_ask(client, headers, status):
    response = client.post("/api/ask", headers=headers, **FORM)
    assert response.status_code == status
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert "Access-Control-Allow-Origin" not in response.headers


@pytest.mark.parametrize("field", ["photo", "facts", "model", "photos", "html"])
def test_a_path_is_taken_in_no_field(client, example_photos, field):
    data = {"question": "What is it?", field: str(example_photos / "cat.jpg")}
    response = client.post("/api/ask", data=data, files=None if field == "photo" else FORM["files"])
    assert response.status_code == 422
    assert response.json()["error"].startswith(field)


@given(st.sampled_from(["edits", "example", "format", "facts_only", "question"]), st.text())
def test_any_field_gets_an_answer_or_one_line(client, field, value):
    response = client.post("/api/ask", data={"question": "What is it?", field: value}, files=FORM["files"])
    assert response.status_code == 200 or (response.status_code == 422 and "\n" not in response.json()["error"])


def test_openapi_describes_the_form_and_the_answer(client):
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    assert {"photo", "question", "facts", "without", "about", "facts_only"} <= set(schemas["Question"]["properties"])
    assert set(schemas["Answer"]["required"]) == set(Answer("a", 1).to_dict())


def test_an_oversized_upload_is_refused_before_it_is_sent(start):
    address = start(create_app(Echo(), max_upload_mb=1))
    connection = http.client.HTTPConnection(address.removeprefix("http://"), timeout=10)
    connection.request("POST", "/api/ask", headers={"Content-Length": str(2**20 + 1)})
    assert connection.getresponse().status == 413
    connection.close()


def test_an_upload_of_unstated_size_is_cut_off_and_frees_its_place(start):
    address = start(create_app(Echo(), max_upload_mb=1, queue=1))
    pieces = [b'--x\r\nContent-Disposition: form-data; name="photo"; filename="a"\r\n\r\n', *[bytes(2**16)] * 17]
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    response = httpx.post(f"{address}/api/ask", content=iter(pieces), headers=headers)
    assert response.status_code == 413
    assert "1 MB" in response.json()["error"]
    assert httpx.post(f"{address}/api/ask", **FORM).status_code == 200


def test_a_full_queue_is_refused_while_the_others_wait(start):
    guide = Echo()
    guide.go.clear()
    with httpx.Client(base_url=start(create_app(guide, queue=2)), timeout=30) as client, ThreadPoolExecutor(3) as pool:
        responses = as_completed([pool.submit(client.post, "/api/ask", **FORM) for _ in range(3)])
        refused = next(responses).result()
        assert client.get("/").status_code == 200
        guide.go.set()
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert [response.result().status_code for response in responses] == [200, 200]


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("\t@SUM(A1)", "'@SUM(A1)"),
        ("-2+3", "'-2+3"),
        ("+A1", "'+A1"),
        ("-18.5", "-18.5"),
        ('Zoë, "Z";=1', 'Zoë, "Z";=1'),
    ],
)
def test_saved_edits_hold_no_formula(text, cell):
    saved = to_csv([Edit(head=text, relation=text, tail=text, state="off")]).decode("utf-8-sig")
    assert list(csv.reader(io.StringIO(saved))) == [["head", "relation", "tail", "state"], [cell, cell, cell, "off"]]
