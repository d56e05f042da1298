"""Pretrained checkpoints: downloaded once at a pinned revision, then used without any request."""

import json
import logging
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from tokenizers import Tokenizer

from knowsight.errors import ModelError
from knowsight.files import digest

P = ParamSpec("P")
T = TypeVar("T")

REVISIONS = {
    "HuggingFaceTB/SmolVLM-500M-Instruct": "753c1752602b5e739af7a7fa6947a635051897a3",
    "Salesforce/blip-vqa-base": "787b3d35d57e49572baabd22884b3d5a05acf072",
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}


@dataclass(frozen=True)
class Checkpoint:
    """A model in the Hugging Face layout: a name on the hub, or a local folder."""

    name: str

    @property
    def key(self) -> str:
        """Names these very weights in caches."""
        if self.name in REVISIONS:
            return f"{self.name.split('/')[-1]}@{REVISIONS[self.name][:12]}"
        weights = self.file("model.safetensors").resolve()
        return f"{Path(self.name).name}@{digest(weights, weights.stat().st_size, weights.stat().st_mtime_ns)[:12]}"

    def file(self, name: str) -> Path:
        """One of its files, downloaded first where it is not on disk."""
        if self.name not in REVISIONS and Path(self.name).is_dir():
            if not (path := Path(self.name, name)).is_file():
                raise ModelError(f"the model folder {self.name} has no {name}")
            return path
        from huggingface_hub import constants

        revision = REVISIONS.get(self.name, "main")
        repository = Path(constants.HF_HUB_CACHE, "models--" + self.name.replace("/", "--"))
        path = repository / "snapshots" / revision / name
        return path if path.is_file() else _download(self.name, revision, name)

    def folder(self, *names: str) -> Path:
        """The folder with the configuration, the weights and these other files, for `from_pretrained`."""
        return [self.file(name) for name in (*names, "config.json", "model.safetensors")][-1].parent

    def config(self) -> dict[str, Any]:
        return json.loads(self.file("config.json").read_text(encoding="utf-8"))

    def tokenizer(self) -> Tokenizer:
        """A tokenizer that cuts nothing, and reads a special token typed by a user as plain text."""
        tokenizer = Tokenizer.from_file(str(self.file("tokenizer.json")))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True
        return tokenizer


def _download(model: str, revision: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(model, name, revision=revision), str):
        return Path(cached)
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        if name.endswith(".safetensors"):
            print(f"Downloading {model} (once)", file=sys.stderr)
        return Path(hf_hub_download(model, name, revision=revision))
    except Exception as error:  # the hub raises its HTTP library's errors as well as its own
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise ModelError(f"cannot download the model {model} from huggingface.co: {reason}") from error
    finally:
        logger.setLevel(level)


def shared(load: Callable[P, T]) -> Callable[P, T]:
    """Load a model once per process, however many threads ask for it."""
    cached, lock = cache(load), threading.RLock()

    @wraps(load)
    def once(*args: P.args, **kwargs: P.kwargs) -> T:
        with lock:
            return cached(*args, **kwargs)  # type: ignore[arg-type]

    return once
