"""What frozen models made of photos and texts, kept on disk so that it is computed once."""

import re
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import safetensors.torch
from filelock import FileLock
from torch import Tensor

from knowsight.errors import KnowsightError, check_format
from knowsight.files import cache_dir

FORMAT_VERSION = 1
Features = dict[str, Tensor]


class FeatureStore:
    """A folder with one SQLite file per model, from a key (such as a photo's digest) to safetensors.

    Each entry is its own transaction, so a killed run loses nothing finished and processes can share a store.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or cache_dir("features")
        self._connections: dict[str, sqlite3.Connection] = {}
        self._lock = threading.Lock()

    def get(self, model: str, key: str) -> Features | None:
        """`model` names all that the features depend on besides the key: weights, revision and settings."""
        with self._database(model) as database:
            row = database.execute("SELECT value FROM features WHERE key = ?", (key,)).fetchone()
        return safetensors.torch.load(row[0]) if row else None

    def has(self, model: str, key: str) -> bool:
        with self._database(model) as database:
            return database.execute("SELECT 1 FROM features WHERE key = ?", (key,)).fetchone() is not None

    def put(self, model: str, key: str, features: Features) -> None:
        value = safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in features.items()})
        with self._database(model) as database:
            database.execute("INSERT OR REPLACE INTO features VALUES (?, ?)", (key, value))

    def fetch(self, model: str, key: str, compute: Callable[[], Features]) -> Features:
        """The stored features, computed and stored first where they are missing."""
        features = self.get(model, key)
        if features is None:
            features = compute()
            self.put(model, key, features)
        return features

    @contextmanager
    def _database(self, model: str) -> Iterator[sqlite3.Connection]:
        path = self.folder / (re.sub(r"[^\w.@-]+", "-", model) + ".sqlite")
        try:
            with self._lock:
                if model not in self._connections:
                    self._connections[model] = _connect(path)
                yield self._connections[model]
        except sqlite3.DatabaseError as error:
            raise KnowsightError(f"cannot use the feature store {path}: {error}") from error


def _connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        database = sqlite3.connect(path, timeout=120, isolation_level=None, check_same_thread=False)
        if version := database.execute("PRAGMA user_version").fetchone()[0]:
            check_format(f"the feature store {path}", version, FORMAT_VERSION)
        else:
            database.executescript(
                "PRAGMA journal_mode = WAL;"
                "CREATE TABLE IF NOT EXISTS features (key TEXT PRIMARY KEY, value BLOB NOT NULL);"
                f"PRAGMA user_version = {FORMAT_VERSION};"
            )
    database.execute("PRAGMA synchronous = NORMAL")
    return database
