import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import tiny

from knowsight.errors import KnowsightError

FIRST, SECOND = (b"".join(b"%d\t%s\twing\t0.9\t[{}]\n" % (n, bird) for n in range(99)) for bird in (b"owl", b"jay"))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body, tag = self.server.body, f'"{hash(self.server.body)}"'
        start = int(self.headers["Range"][6:-1]) if self.headers["If-Range"] == tag else 0
        self.server.starts.append(start)
        self.send_response(206 if start else 200)
        self.send_header("ETag", tag)
        self.send_header("Content-Length", len(body) - start)
        self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        self.end_headers()
        self.wfile.write(body[start : self.server.stop])


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.stop, server.starts, server.file = FIRST, None, [], tmp_path / "hasPartKB.tsv"
        mirror = f"http://127.0.0.1:{server.server_port}"
        server.fetch = lambda: tiny.run("facts", "fetch", "haspart", "--out", tmp_path, "--mirror", mirror)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("then", "starts"), [(FIRST, [0, 500]), (SECOND, [0, 0])], ids=["same", "changed"])
def test_a_broken_download_carries_on_unless_the_file_changed(server, then, starts):
    server.stop = 500
    with pytest.raises(KnowsightError, match="closed"):
        server.fetch()
    assert not server.file.exists()
    server.body, server.stop = then, None
    assert "Licence" in server.fetch()
    server.fetch()
    assert (server.file.read_bytes(), server.starts) == (then, starts)


def test_a_web_page_is_not_kept(server):
    server.body = b"<html>Sign in</html>"
    with pytest.raises(KnowsightError, match="did not give a file of facts"):
        server.fetch()
    assert not server.file.exists()
