"""`serve`."""

import socket
import sys
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

from typer import Option

from knowsight.app import options
from knowsight.app.evaluate import Split
from knowsight.errors import KnowsightError, require_extra

MaybeData = Annotated[Path | None, Option(metavar="DIR", help="The data set's folder, or the folder that holds it.")]


def serve(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = 8000,
    host: Annotated[str, Option(help="The address to listen on. Any but loopback lets others in.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another host name to answer to. Repeatable.")
    ] = None,
    model: options.ModelName = "default",
    facts: options.Facts = None,
    photos: options.Photos = None,
    dataset: Annotated[str | None, Option(help="Offer this data set's questions at random, with --data.")] = None,
    data: MaybeData = None,
    split: Split = None,
    max_upload: Annotated[int, Option(min=1, metavar="MB", help="The largest request, all files together.")] = 64,
    queue: Annotated[int, Option(min=1, metavar="N", help="How many requests may be under way at once.")] = 16,
) -> None:
    """Serve a page to ask on, and an HTTP API."""
    require_extra("serve")
    if (dataset is None) != (data is None):
        raise KnowsightError("--dataset and --data go together: give both or neither")

    with _bind(host, port) as listener:
        import uvicorn
        from PIL import Image

        from knowsight.answerer import Knowsight
        from knowsight.datasets import catalog
        from knowsight.evaluation.comparison import askable
        from knowsight.server.api import create_app

        guide = Knowsight.load(model, facts, photos)
        examples = askable(catalog.read(dataset, data, split), guide) if dataset and data else []
        # Downloads, conversion and indexing show their progress here, and not as a slow first answer.
        guide.facts.warm()
        guide.ask(guide.query(examples[0]).scene if examples else Image.new("RGB", (64, 64)), "What is this?")
        app = create_app(guide, examples, max_upload_mb=max_upload, queue=queue, host_names=[host, *(allow_host or ())])
        address, port = listener.getsockname()[:2]
        if not ip_address(address).is_loopback:
            print(f"warning: there is no password, so all who can reach {address} can read the facts", file=sys.stderr)
        listener.listen()
        print(f"http://{f'[{address}]' if ':' in address else address}:{port}", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=5)).run([listener])


def _bind(host: str, port: int) -> socket.socket:
    """Take the port before the model is loaded, so that a busy one is reported at once."""
    try:
        # asyncio turns Nagle's delay off only for sockets that name their protocol.
        listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
        if sys.platform != "win32":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except OSError as error:
        raise KnowsightError(f"cannot listen on {host} port {port}: {error.strerror}") from error
    return listener
