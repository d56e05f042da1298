"""The one way in which work is spread over devices and machines: the processes that torchrun starts."""

import json
import os
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


def rank() -> int:
    return int(os.environ.get("RANK", 0))


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def share(items: Sequence[T]) -> Sequence[T]:
    """This process's part of the work: a run of neighbours, so that questions on one photo mostly stay together."""
    return items[len(items) * rank() // world_size() : len(items) * (rank() + 1) // world_size()]


def gather(results: Sequence[Any]) -> list[Any]:
    """Every process's JSON values, in rank order, in every process. That undoes `share`. It waits for them all."""
    if world_size() == 1:
        return list(results)
    import torch
    from torch import distributed

    mine = torch.frombuffer(bytearray(json.dumps(list(results)).encode()), dtype=torch.uint8)
    sizes = [torch.zeros(1, dtype=torch.long) for _ in range(world_size())]
    distributed.all_gather(sizes, torch.tensor([len(mine)]), group=_group())
    parts = [torch.zeros(int(max(sizes)), dtype=torch.uint8) for _ in sizes]
    distributed.all_gather(parts, torch.nn.functional.pad(mine, (0, len(parts[0]) - len(mine))), group=_group())
    texts = (part[: int(size)].numpy().tobytes() for part, size in zip(parts, sizes, strict=True))
    return [result for text in texts for result in json.loads(text)]


def barrier() -> None:
    """Wait until every process has come this far."""
    gather([])


@cache
def _group() -> Any:
    import atexit
    from datetime import timedelta

    from torch import distributed

    patience = timedelta(hours=24)
    if not distributed.is_initialized():
        distributed.init_process_group(timeout=patience)
        atexit.register(lambda: distributed.destroy_process_group() if distributed.is_initialized() else None)
    return distributed.new_group(backend="gloo", timeout=patience)
