"""What the benchmarks share."""

import os
import sys
from pathlib import Path


def data_folder() -> Path:
    """The folder of public data sets."""
    return Path(os.environ.get("KNOWSIGHT_DATA") or sys.exit("set KNOWSIGHT_DATA to the folder of data sets"))


def use_scripts() -> None:
    """Let a benchmark import from scripts/, which knows what the shipped models were trained on."""
    sys.path.append(str(Path(__file__).parents[1] / "scripts"))
