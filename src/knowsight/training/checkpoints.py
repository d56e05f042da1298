"""Lightning's checkpoints as safetensors with a JSON header, so that resuming loads no pickle."""

import json
from pathlib import Path
from typing import Any

from lightning.pytorch.plugins import CheckpointIO
from safetensors import safe_open
from torch import Tensor

from knowsight.models.folder import write_tensors


class SafeCheckpoints(CheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        tensors: dict[str, Tensor] = {}

        def pack(value: Any) -> Any:
            if isinstance(value, Tensor):
                tensors[str(len(tensors))] = value
                return {"tensor": str(len(tensors) - 1)}
            if isinstance(value, dict):
                return {"items": [[key, pack(item)] for key, item in value.items()]}
            return [pack(item) for item in value] if isinstance(value, list | tuple) else value

        tree = json.dumps(pack(checkpoint))
        write_tensors(tensors, Path(path), {"tree": tree})

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        with safe_open(path, "pt") as file:

            def unpack(value: Any) -> Any:
                if isinstance(value, dict) and "tensor" in value:
                    return file.get_tensor(value["tensor"]).clone()
                if isinstance(value, dict):
                    return {key: unpack(item) for key, item in value["items"]}
                return [unpack(item) for item in value] if isinstance(value, list) else value

            return unpack(json.loads(file.metadata()["tree"]))

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)
