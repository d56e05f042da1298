"""Find a data set's files and photos wherever downloading and unpacking them left them."""

import json
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from knowsight.errors import KnowsightError, TooLargeError

MAX_JSON_BYTES = 2 * 2**30
_COCO_FOLDERS = ("train2014", "val2014", "test2015", "train2017", "val2017", "test2017")
_COCO_PHOTO = re.compile(r"(?:COCO_[a-z]+\d{4}_)?(\d{12})\.(?:jpe?g|png)", re.IGNORECASE)


@dataclass(frozen=True)
class Download:
    """A file on disk, or a member of a zip or tar archive."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.member} in {self.path}" if self.member else str(self.path)

    def read(self) -> bytes:
        try:
            with self._open() as (file, size):
                if size > MAX_JSON_BYTES:
                    raise TooLargeError(f"{self} is over the limit of {MAX_JSON_BYTES // 2**30} GB")
                return file.read()
        except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
            raise KnowsightError(f"{self.path} is damaged or cut off: download it again ({error})") from error

    def json(self) -> Any:
        try:
            return json.loads(self.read())
        except (ValueError, RecursionError) as error:
            raise KnowsightError(f"{self} is not whole JSON: {error}") from error

    def json_lines(self) -> list[Any]:
        rows = []
        for number, line in enumerate(self.read().splitlines(), 1):
            try:
                if line.strip():
                    rows.append(json.loads(line))
            except (ValueError, RecursionError) as error:
                raise KnowsightError(f"{self}:{number} is not JSON: {error}") from error
        return rows

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], int]]:
        if self.member is None:
            with self.path.open("rb") as file:
                yield file, self.path.stat().st_size
            return
        if self.path.suffix == ".zip":
            with zipfile.ZipFile(self.path) as archive:
                for info in archive.infolist():
                    if Path(info.filename).name == self.member:
                        yield archive.open(info), info.file_size
                        return
        else:
            with tarfile.open(self.path) as tar:
                for entry in tar:
                    if Path(entry.name).name == self.member and (packed := tar.extractfile(entry)):
                        yield packed, entry.size
                        return
        raise KnowsightError(f"{self.path} does not hold {self.member}")


def folders(data: Path, *names: str) -> list[Path]:
    """Where a data set may be: `data` itself, then a folder with one of its `names` in it, then one beside it."""
    if not data.is_dir():
        raise KnowsightError(f"the data folder {data} does not exist")
    data = Path(os.path.abspath(data))  # noqa: PTH100 (a link's neighbours are those of the link, not of its target)
    found = [data]
    for parent in (data, data.parent):
        with os.scandir(parent) if os.access(parent, os.R_OK) else os.scandir(data) as entries:
            named = [entry.path for entry in entries if re.sub(r"[-_ ]", "", entry.name.lower()) in names]
        found += [Path(path) for path in sorted(named) if Path(path).is_dir()]
    return list(dict.fromkeys(found))


def find(places: list[Path], name: str, *archives: str) -> Download | None:
    """The file `name` in the first of `places` that has it: unpacked, as `name`.zip, or in one of `archives`."""
    for place in places:
        for path in (place / name, place / name / name):
            if path.is_file():
                return Download(path)
        for archive in (f"{name}.zip", *archives):
            if (place / archive).is_file():
                return Download(place / archive, name)
    return None


@contextmanager
def layout(file: object, description: str) -> Iterator[None]:
    """Turn a missing key or a value of the wrong type, met while walking a file's JSON, into one clear line."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else error
        raise KnowsightError(f"{file} is not laid out as {description}: {problem}") from error


def coco_photos(data: Path, *names: str) -> dict[int, Path]:
    """Every COCO photo in or beside a data set's folder, by id. Each folder is listed once."""
    roots = folders(data, "coco", "mscoco", "images", *names)
    roots += [root / "images" for root in roots]
    places = [*roots, *(root / name for root in (*roots, roots[0].parent) for name in _COCO_FOLDERS)]
    photos: dict[int, Path] = {}
    for place in dict.fromkeys(places):
        for name in os.listdir(place) if place.is_dir() else ():  # noqa: PTH208 (no Path for files passed over)
            if (match := _COCO_PHOTO.fullmatch(name)) and int(match[1]) not in photos:
                photos[int(match[1])] = place / name
    return photos


def coco_labels(data: Path) -> dict[int, tuple[str, ...]]:
    """The things in each COCO photo, from a `labels.jsonl` of `{"image_id", "labels"}` lines, where there is one."""
    file = find(folders(data, "okvqa", "aokvqa", "coco"), "labels.jsonl")
    with layout(file, 'lines of {"image_id", "labels"}'):
        return {int(row["image_id"]): texts(row["labels"]) for row in file.json_lines()} if file else {}


def texts(values: Any) -> tuple[str, ...]:
    """A JSON list of strings. Use it under `layout`."""
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise TypeError(f"{str(values)[:40]} is not a list of texts")
    return tuple(values)
