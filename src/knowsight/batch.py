"""Answer a file of questions: bad rows fail alone, and an interrupted run is carried on."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from knowsight import distributed
from knowsight.answerer import Knowsight
from knowsight.errors import KnowsightError, ModelError
from knowsight.files import atomic, digest, refuse_inputs
from knowsight.progress import track


@dataclass(frozen=True)
class _Row:
    line: int
    id: Any
    image: Path | None = None
    question: Any = None
    error: str | None = None


def predict_file(guide: Knowsight, questions: Path, out: Path, *, facts_only: bool = False) -> tuple[int, int]:
    """Write one line to `out` for each row, in order. Returns how many rows were answered and how many failed.

    Finished rows go to a journal beside `out`, which appears only once it is whole.
    """
    rows = list(_read(questions))
    refuse_inputs(out, [questions, *{row.image for row in rows if row.image}])
    _refuse_foreign(out)
    guide.answer([], facts_only=facts_only)
    settings = digest(guide.fingerprint, facts_only)
    out.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{digest(out.name)[:12]}.journal"
    finished = _recall([path for path in out.parent.iterdir() if path.name.startswith(prefix)])
    distributed.barrier()

    # Questions on one photo are asked together, so that it is encoded once.
    order = sorted(rows, key=lambda row: str(row.image))
    results: list[Any] = []
    with (out.parent / f"{prefix}{distributed.rank()}").open("a", encoding="utf-8") as journal:
        for row in track(distributed.share(order), "Answering"):
            key = digest(settings, row, _state(row.image))
            result = finished.get(key) or _answer(guide, row, facts_only)
            if key not in finished and "error" not in result:
                journal.write(f"\n{json.dumps([key, result])}")
                journal.flush()
            results.append([row.line, result])
    results = sorted(distributed.gather(results), key=lambda result: result[0])
    if distributed.rank() == 0:
        with atomic(out) as draft, draft.open("w", encoding="utf-8") as file:
            file.writelines(f"{json.dumps(result)}\n" for _, result in results)
        for path in out.parent.glob(f"{prefix}*"):
            path.unlink()
    failed = sum("error" in result for _, result in results)
    return len(results) - failed, failed


def _answer(guide: Knowsight, row: _Row, facts_only: bool) -> dict[str, Any]:
    if row.image is None:
        return {"id": row.id, "error": f"line {row.line}: {row.error}"}
    try:
        return {"id": row.id, **guide.ask(row.image, row.question, facts_only=facts_only).to_dict()}
    except ModelError:
        raise
    except KnowsightError as error:
        return {"id": row.id, "error": f"line {row.line}: {error}"}


def _read(path: Path) -> Iterator[_Row]:
    with path.open("rb") as file:
        for line, text in enumerate(file, 1):
            if not text.removeprefix(b"\xef\xbb\xbf").strip():
                continue
            try:
                fields = json.loads(text.decode("utf-8-sig"))
            except (ValueError, RecursionError) as error:
                yield _Row(line, None, error=f"not a line of JSON in UTF-8: {error}")
                continue
            if not isinstance(fields, dict):
                yield _Row(line, None, error='not an object such as {"id", "image", "question"}')
                continue
            fields = {key.strip().lower(): value for key, value in fields.items()} | fields
            missing = [key for key in ("image", "question") if not isinstance(fields.get(key), str)]
            if missing:
                yield _Row(line, fields.get("id"), error=f'there is no "{missing[0]}" text')
            else:
                yield _Row(line, fields.get("id", line), path.parent / fields["image"], fields["question"])


def _refuse_foreign(out: Path) -> None:
    """Earlier predictions may be replaced; any other file may not."""
    if out.exists():
        with out.open("rb") as file, suppress(ValueError):
            first = json.loads(file.readline(1 << 22) or b'{"error": ""}')
            if isinstance(first, dict) and ("error" in first or first.keys() >= {"status", "decided_by"}):
                return
        raise KnowsightError(f"{out} already exists and holds no predictions: choose another place")


def _recall(journals: list[Path]) -> dict[str, dict[str, Any]]:
    finished = {}
    for journal in journals:
        for line in journal.read_bytes().splitlines():
            with suppress(ValueError):  # the line that was being written when the run was killed
                key, result = json.loads(line)
                finished[key] = result
    return finished


def _state(image: Path | None) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        if image:
            return image.stat().st_size, image.stat().st_mtime_ns
    return None
