"""What the benchmarks share."""

import os
import sys
from pathlib import Path

from knowsight.evaluation.bootstrap import interval

__all__ = ["data_folder", "interval"]


def data_folder() -> Path:
    """The folder of public data sets."""
    return Path(os.environ.get("KNOWSIGHT_DATA") or sys.exit("set KNOWSIGHT_DATA to the folder of data sets"))
