"""Walk a large JSON file a row at a time. Parsed whole, a million questions would take several gigabytes."""

from collections.abc import Iterator
from typing import Any

import msgspec

from knowsight.datasets.downloads import Download
from knowsight.errors import KnowsightError


def listed(file: Download, key: str) -> Iterator[Any]:
    """The rows of `{key: [row, ...]}`. Use it under `layout`."""
    shape = msgspec.defstruct("File", [(key, list[msgspec.Raw])])
    return map(msgspec.json.decode, getattr(_split(file, shape), key))


def keyed(file: Download) -> Iterator[tuple[str, Any]]:
    """The keys and rows of `{key: row, ...}`. Use it under `layout`."""
    return ((key, msgspec.json.decode(row)) for key, row in _split(file, dict[str, msgspec.Raw]).items())


def _split(file: Download, shape: Any) -> Any:
    try:
        return msgspec.json.decode(file.read().removeprefix(b"\xef\xbb\xbf"), type=shape)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error
    except (ValueError, RecursionError) as error:
        raise KnowsightError(f"{file} is not whole JSON: {error}") from error
