"""The errors that a user can cause and mend."""

from importlib.util import find_spec

_EXTRAS = {
    "train": ("lightning", "matplotlib", "transformers"),
    "serve": ("fastapi", "uvicorn", "python_multipart"),
}


class KnowsightError(Exception):
    """A mistake in what the user gave. The message is one line that names the cause."""


class TooLargeError(KnowsightError):
    """An input is past one of the stated limits."""


class ModelError(KnowsightError):
    """A pretrained model cannot be had. No other question would fare better."""


def require_extra(extra: str) -> None:
    """Refuse, naming the extra to install, unless its packages are present."""
    if not all(map(find_spec, _EXTRAS[extra])):
        raise KnowsightError(f"this needs the '{extra}' extra: in the knowsight folder, run pip install \".[{extra}]\"")


def check_format(what: str, found: object, supported: int) -> None:
    """Refuse a stored thing whose format version this release cannot read."""
    if not isinstance(found, int) or found < 1:
        raise KnowsightError(f"{what} has no format version, so knowsight did not write it")
    if found > supported:
        raise KnowsightError(f"{what} has format version {found}, newer than {supported}: upgrade knowsight to open it")
