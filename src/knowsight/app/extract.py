"""`extract`: fill the feature store with regions, from the detector or from files."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from knowsight.app import options
from knowsight.errors import KnowsightError
from knowsight.explanation.plain import printable

if TYPE_CHECKING:
    from knowsight.perception.regions import Regions

_PHOTOS = {".jpg", ".jpeg", ".png", ".webp", ".gif", ".tif", ".tiff", ".bmp", ".avif", ".heic", ".heif"}


def extract(
    photos: Annotated[list[Path] | None, Argument(help="Photos, or folders of them.")] = None,
    dataset: Annotated[str | None, Option(help="Or a data set, such as gqa, or one split, such as gqa:train.")] = None,
    data: Annotated[Path | None, Option(metavar="DIR", help="The data set's folder.")] = None,
    files: Annotated[
        list[Path] | None,
        Option("--import", metavar="FILE", help="Or Faster R-CNN features (.tsv) or GQA scene graphs (.json)."),
    ] = None,
    regions: Annotated[
        str | None, Option(metavar="NAME", help="The detector at a size (detr-448), or a name for what is imported.")
    ] = None,
    ids: Annotated[str, Option(help="Whose photos a TSV's ids name: coco, gqa or own.")] = "coco",
    classes: Annotated[Path | None, Option(metavar="FILE", help="The names of a TSV's objects, one a line.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Put photos' regions into the feature store. The same command carries on an interrupted run."""
    if sum(map(bool, (photos, dataset, files))) != 1 or bool(dataset) != bool(data):
        raise KnowsightError("give one of: photos or folders; --dataset with --data; --import with --regions")
    if files and not regions:
        raise KnowsightError("name the imported regions with --regions, such as --regions faster-rcnn")
    if ids not in ("coco", "gqa", "own"):
        raise KnowsightError(f"--ids is coco, gqa or own, not {ids!r}")
    from knowsight import distributed
    from knowsight.perception import regions as detection
    from knowsight.perception.photos import Photo
    from knowsight.perception.region_files import import_regions
    from knowsight.perception.store import FeatureStore
    from knowsight.progress import track

    store, source = FeatureStore(), regions or detection.DEFAULT_SOURCE
    unreadable: list[str] = []
    if files:
        rows = (row for file in distributed.share(files) for row in track(_read(file, ids, classes), file.name))
        added = import_regions(rows, store, source, overwrite)
    else:
        paths = distributed.share(_of_dataset(dataset, data) if dataset and data else _in_folders(photos or []))
        added, unreadable = detection.extract(map(Photo, track(paths, "Photos")), store, source)
    added, unreadable = sum(distributed.gather([added])), distributed.gather(unreadable)
    if distributed.rank() == 0:
        print(
            json.dumps({"regions": source, "added": added, "unreadable": len(unreadable), "store": str(store.folder)})
        )
        for problem in unreadable[1:]:
            print(f"warning: {printable(problem)}", file=sys.stderr)
        if unreadable:
            raise KnowsightError(unreadable[0])


def _read(file: Path, ids: str, classes: Path | None) -> Iterator[tuple[str, "Regions"]]:
    from knowsight.perception.region_files import read_scene_graphs, read_tsv
    from knowsight.pretrained.minilm import text_encoder

    if file.suffix.lower() == ".json":
        return read_scene_graphs(file, text_encoder().word_vectors)
    if file.suffix.lower() in (".zip", ".gz", ".tgz", ".tar"):
        raise KnowsightError(f"{file} is an archive: unpack it first")
    lines = classes.read_text(encoding="utf-8-sig", errors="replace").splitlines() if classes else []
    return read_tsv(file, ids, [line.partition(",")[0].strip() for line in lines])


def _of_dataset(dataset: str, data: Path) -> list[Path]:
    from knowsight.datasets import catalog

    name, _, split = dataset.partition(":")
    entry = catalog.dataset(name)
    splits = [split] if split else [one for one in entry.reader.splits(data) if one in entry.train + entry.test]
    found = {example.photo for one in splits or ["test"] for example in catalog.read(name, data, one) if example.photo}
    if not found:
        raise KnowsightError(f"none of {name}'s photos is in or beside {data}")
    return sorted(found)


def _in_folders(given: list[Path]) -> list[Path]:
    found: set[Path] = set()
    for path in given:
        inside = {one for one in path.rglob("[!.]*") if one.suffix.lower() in _PHOTOS} if path.is_dir() else {path}
        if not inside:
            raise KnowsightError(f"there are no photos in {path}")
        found |= inside
    return sorted(found)
