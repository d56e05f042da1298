"""Progress on standard error, for work that turns out to take a while."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Iterate over `items`, with a bar once two seconds have passed. Logs get a line twice a minute at most."""
    import sys

    from tqdm import tqdm

    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(items, description, total=total, delay=2, mininterval=interval, maxinterval=60, leave=False)
