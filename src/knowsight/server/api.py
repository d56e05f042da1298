"""The routes. The server keeps no session: each request brings its own photo, tables and edits."""

import asyncio
import random
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from importlib.metadata import version
from importlib.resources import files
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import FastAPI, Form, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from pydantic import create_model
from starlette.exceptions import HTTPException

from knowsight.answer import Answer
from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError, TooLargeError
from knowsight.explanation import view
from knowsight.server.desk import Desk, Question
from knowsight.server.edits import Edit, to_csv
from knowsight.server.guard import Guard

if TYPE_CHECKING:
    from knowsight.answerer import Knowsight

_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {
        "description": description,
        "content": {"application/json": {"schema": {"type": "object", "properties": {"error": {"type": "string"}}}}},
    }
    for status, description in {
        400: "A photo, table or question that cannot be used",
        403: "Sent to an unknown host name, or from another site's page",
        413: "Past a limit on size",
        422: "A missing or malformed field",
        503: "The queue is full, or the server's own facts cannot be read just now",
    }.items()
}
_STATIC = {
    "/": ("index.html", "text/html"),
    "/app.js": ("app.js", "text/javascript"),
    "/app.css": ("app.css", "text/css"),
}


def create_app(
    guide: "Knowsight",
    examples: Sequence[Example] = (),
    *,
    max_upload_mb: int = 64,
    queue: int = 16,
    host_names: Iterable[str] = (),
) -> FastAPI:
    """An ASGI application that answers with `guide`, and offers `examples` as random questions."""
    # FastAPI's own documentation pages load their scripts from another site.
    app = FastAPI(title="knowsight", version=version("knowsight"), docs_url=None, redoc_url=None, responses=_REFUSALS)
    app.add_middleware(Guard, names=host_names, max_bytes=max_upload_mb * 2**20, queue=queue)
    for kind in (KnowsightError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    for path, (name, media_type) in _STATIC.items():
        _serve_text(app, path, files(__package__).joinpath("static", name).read_text(encoding="utf-8"), media_type)
    _serve_text(app, "/view.css", view.stylesheet(), "text/css")

    desk = Desk(guide, examples)
    # One answer at a time: each already uses every core, and one thread's heap stays flat.
    worker = ThreadPoolExecutor(1, "knowsight")

    def respond(question: Question) -> Response:
        answer = desk.answer(question)
        if question.format == "html":
            return HTMLResponse(view.page(answer), headers={"Content-Security-Policy": view.PAGE_POLICY})
        if question.format == "editable":
            return HTMLResponse(view.editable(answer, question.edited("off")))
        return JSONResponse(answer.to_dict())

    @app.post("/api/ask", response_model=_answer_model(), responses={200: {"content": {"text/html": {}}}})
    async def ask(question: Annotated[Question, Form(media_type="multipart/form-data")]) -> Response:
        """Answer a question about a photo."""
        return await asyncio.wrap_future(worker.submit(respond, question))

    @app.post("/api/edits", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
    async def save_edits(edits: list[Edit]) -> Response:
        """Turn edits into a CSV file that `facts` takes."""
        headers = {"Content-Disposition": 'attachment; filename="edits.csv"'}
        return Response(to_csv(edits), media_type="text/csv", headers=headers)

    @app.get("/api/info")
    async def info() -> dict[str, int]:
        """The limit on a request's size, and the number of questions in the data set."""
        return {"max_upload_bytes": max_upload_mb * 2**20, "examples": len(examples)}

    @app.get("/api/random")
    async def random_question() -> dict[str, Any]:
        """Draw a question from the data set. Pass its `example` to /api/ask in place of a photo."""
        if not examples:
            raise HTTPException(404, "there is no data set: start the server with --dataset and --data")
        number = random.randrange(len(examples))
        drawn = examples[number]
        return {"example": number, "id": drawn.id, "question": drawn.question, "answers": drawn.answers}

    return app


def _answer_model() -> Any:
    """`Answer.to_dict()`'s shape, for the OpenAPI description."""
    shown = [field for field in fields(Answer) if field.name != "photo"]
    types: dict[str, Any] = {field.name: (field.type, () if field.name == "steps" else ...) for field in shown}
    return create_model("Answer", **types)


def _serve_text(app: FastAPI, path: str, text: str, media_type: str) -> None:
    async def endpoint(request: Request) -> Response:
        return Response(text, media_type=media_type)

    app.add_route(path, endpoint, ["GET"], include_in_schema=False)


async def _refuse(request: Request, error: Exception) -> Response:
    """Every refusal is `{"error": one line}`."""
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return JSONResponse({"error": f"{'.'.join(map(str, first['loc'][1:])) or 'body'}: {first['msg']}"}, 422)
    return JSONResponse({"error": str(error)}, 413 if isinstance(error, TooLargeError) else 400)
