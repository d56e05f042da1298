"""Where things are cached, and how they are written so that no half-written file looks whole."""

import hashlib
import os
import shutil
import socket
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from knowsight.errors import KnowsightError


def cache_dir(*parts: str) -> Path:
    """A folder in the user's cache (`KNOWSIGHT_CACHE`, else the platform's), made on demand."""
    from platformdirs import user_cache_dir

    folder = Path(os.environ.get("KNOWSIGHT_CACHE") or user_cache_dir("knowsight")).joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def digest(*parts: object) -> str:
    """A short hash of bytes, or of other values' `repr`, for cache keys."""
    state = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else repr(part).encode()
        state.update(len(data).to_bytes(8, "big"))
        state.update(data)
    return state.hexdigest()[:32]


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Protect a file or a folder with anything in it, unless the user asked to replace it."""
    if not overwrite and path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise KnowsightError(f"{path} already exists: choose another place, or pass --overwrite")


def refuse_inputs(path: Path, inputs: Iterable[Path]) -> None:
    """Never write over a file that the same command reads."""
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise KnowsightError(f"{path} is also an input: choose another place for the output")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a fresh path beside `path`. The file or folder made there takes its place once the block succeeds."""
    import psutil

    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{digest(path.name, socket.gethostname())[:12]}-"
    for left in path.parent.glob(f"{prefix}*.partial"):
        if not psutil.pid_exists(int(left.name.split("-")[1])):  # a killed run's draft
            remove(left)
    draft = path.with_name(f"{prefix}{os.getpid()}-{uuid.uuid4().hex[:8]}.partial")
    replaced = path.with_name(f"{path.name}.replaced-{uuid.uuid4().hex[:8]}")
    try:
        yield draft
        if draft.is_dir() and path.is_dir():
            path.rename(replaced)
        draft.replace(path)
        shutil.rmtree(replaced, ignore_errors=True)
    finally:
        remove(draft)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
