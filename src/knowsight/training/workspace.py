"""The folder that a training writes to: whose it is, and whether the run there can be carried on."""

from pathlib import Path

from knowsight.errors import KnowsightError
from knowsight.files import atomic, refuse_existing, remove
from knowsight.models import folder

CHECKPOINTS = "checkpoints"


def claim(out: Path, run: str, overwrite: bool) -> None:
    """Make `out` ready for the run with this fingerprint. The same run's checkpoints stay; another's stop it."""
    marker = out / CHECKPOINTS / "run.txt"
    if marker.is_file() and not overwrite:
        if marker.read_text(encoding="utf-8") == run:
            return
        raise KnowsightError(
            f"{out} holds an unfinished training with other data, facts or settings: "
            "choose another place, or pass --overwrite"
        )
    if not (out.is_dir() and [path.name for path in out.iterdir()] == [CHECKPOINTS] and _empty(out / CHECKPOINTS)):
        refuse_existing(out, overwrite)
    for name in (CHECKPOINTS, "logs"):
        remove(out / name)
    with atomic(marker) as draft:
        draft.write_text(run, encoding="utf-8")


def clear_model(out: Path) -> None:
    """Remove the model that a finished run replaces, manifest first."""
    for name in folder.CONTENTS:
        remove(out / name)


def _empty(checkpoints: Path) -> bool:
    """Whether a run was killed before it had marked the folder as its own."""
    return checkpoints.is_dir() and all(path.suffix == ".partial" for path in checkpoints.iterdir())
