"""The data sets by name: who reads each, who scores it, and what its splits are called."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError


class Reader(Protocol):
    """What the module `datasets/<name>.py` provides."""

    FILES: str
    """The files that it looks for, to name where none is found."""

    def splits(self, data: Path) -> list[str]:
        """The splits that are on disk."""

    def read(self, data: Path, split: str) -> list[Example]:
        """One of those splits."""


@dataclass(frozen=True)
class Dataset:
    """A row of the catalogue. Its modules are imported on first use."""

    name: str
    scorer: str
    """`module:class` of its `Scorer`, in `knowsight.evaluation`."""
    train: tuple[str, ...] = ("train",)
    """What `train` stands for: the first of these on disk."""
    test: tuple[str, ...] = ("test",)
    """The same for the split that is scored by default, and for `test` and `val` where no split is called so."""
    guarded: bool = False
    """Whether training on any other data set keeps off this one's test photos."""

    @property
    def reader(self) -> Reader:
        return cast(Reader, import_module(f"knowsight.datasets.{self.name}"))

    def split(self, data: Path, split: str | None = None) -> str:
        """The split on disk that a name stands for. None stands for the one that is usually scored."""
        present = self.reader.splits(data)
        if not present:
            raise KnowsightError(f"found no {self.name} files in {data}: looked for {self.reader.FILES}")
        aliases = {"train": self.train, "test": self.test, "val": self.test, None: self.test}
        for name in (split, *aliases.get(split, ())):
            if name in present:
                return name
        raise KnowsightError(f"{data} has no {split or 'test'} split of {self.name}; it has: {', '.join(present)}")


DATASETS = {
    entry.name: entry
    for entry in (
        Dataset("okvqa", "okvqa:OkVqa", guarded=True),
        Dataset("aokvqa", "aokvqa:AOkVqa", test=("val", "test"), guarded=True),
        Dataset("fvqa", "fvqa:Fvqa", ("train0",), ("test0",)),
        Dataset("vqav2", "vqa:Vqa", ("train", "fit"), ("val", "check", "test-dev", "test")),
        Dataset("gqa", "gqa:Gqa", ("train", "fit"), ("testdev", "val", "check", "test")),
        Dataset("own", "own:Own", test=("test", "val")),
    )
}


def dataset(name: str) -> Dataset:
    """Look a data set up, however its name is spelt (`OK-VQA`, `okvqa`)."""
    key = name.strip().lower().replace("-", "").replace("_", "")
    if key not in DATASETS:
        raise KnowsightError(f"there is no data set {name!r}; there are: {', '.join(DATASETS)}")
    return DATASETS[key]


def read(name: str, data: Path | str, split: str | None = None) -> list[Example]:
    """One split's questions. `data` is the data set's own folder, or the folder that holds it."""
    entry, data = dataset(name), Path(data)
    return entry.reader.read(data, entry.split(data, split))


def training_examples(names: str | Sequence[str], data: Path | str) -> list[Example]:
    """The training questions of some data sets, as in `okvqa+aokvqa`. `fvqa:train3` names a split.

    Questions on a test photo are dropped: one of these data sets' own, or of a guarded data set found beside them.
    """
    data = Path(data)
    examples: list[Example] = []
    held_out = {(entry.name, split) for entry in DATASETS.values() if entry.guarded for split in entry.test}
    for part in dict.fromkeys(("+".join([names] if isinstance(names, str) else names)).split("+")):
        name, _, split = part.partition(":")
        entry = dataset(name)
        split = entry.split(data, split or "train")
        examples += entry.reader.read(data, split)
        twins = entry.test if split in entry.train else (split.replace("train", "test"),)
        held_out |= {(entry.name, twin) for twin in twins if twin != split}
    photos = {
        example.photo_id
        for name, split in sorted(held_out)
        if data.is_dir() and split in DATASETS[name].reader.splits(data)
        for example in DATASETS[name].reader.read(data, split)
    }
    kept = [example for example in examples if example.photo_id not in photos]
    if len(kept) < len(examples):
        print(f"Left out {len(examples) - len(kept):,} training questions on test photos.", file=sys.stderr)
    return kept
