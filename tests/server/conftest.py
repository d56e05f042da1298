import socket
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest
import uvicorn

from knowsight import Knowsight


@contextmanager
def running(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def guide():
    """The lightest model that comes trained."""
    return Knowsight.load("labels")


@pytest.fixture
def start():
    """Run an application on a free loopback port until the test ends, and return its address."""
    with ExitStack() as servers:
        yield lambda app: servers.enter_context(running(app))
