"""Find each row's example photos: the files that its photo cell names, and those whose names hold its id."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Self

from knowsight.errors import KnowsightError
from knowsight.text import words

_SUFFIX = r"\.(?:jpe?g|png|webp|gif|tiff?|bmp|avif|hei[cf]|jp2)"
_FOLDERS = ("photos", "images", "pictures", "img", "media")


def is_photo_name(text: str) -> bool:
    return re.search(rf"{_SUFFIX}(\?\S*)?$", text, re.IGNORECASE) is not None


def usual_folder(table: Path) -> Path | None:
    """A folder beside the table that is called photos, images or the like, or as the table is."""
    beside = {entry.name.casefold(): entry for entry in table.parent.iterdir()}
    names = (*(f"{table.stem}{mark}photos" for mark in "_- "), table.stem, *_FOLDERS)
    return next((beside[name] for name in map(str.casefold, names) if name in beside and beside[name].is_dir()), None)


@dataclass
class PhotoFiles:
    """The photos that a file's rows may claim."""

    files: Mapping[str, str | bytes]
    """From a path within the folder, or an upload's name, to the full path or the content."""
    home: Path | None = None
    """Where the paths in cells start. None for an upload, whose cells are never followed on disk."""
    claimed: set[str | bytes] = field(default_factory=set)
    missing: list[str] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)

    @classmethod
    def in_folder(cls, folder: Path | None, home: Path) -> Self:
        if folder is not None and not folder.is_dir():
            raise KnowsightError(f"the folder of photos {folder} does not exist")
        files, folders = {}, []
        for parent, children, names in os.walk(folder.resolve()) if folder else ():
            children[:] = sorted(child for child in children if not child.startswith("."))
            folders.append(Path(parent))
            within = Path(parent).relative_to(folders[0]).as_posix()
            for name in sorted(names):
                if is_photo_name(name) and not name.startswith("."):
                    files[f"{within}/{name}".removeprefix("./")] = f"{parent}{os.sep}{name}"
        return cls(files, home.resolve(), folders=folders)

    @property
    def unmatched(self) -> list[str]:
        return [name for name, photo in self.files.items() if photo not in self.claimed]

    def of_rows(
        self, cells: Sequence[str], ids: Sequence[str], sources: Sequence[str]
    ) -> list[tuple[str | bytes, ...]]:
        """Each row's photos, from its photo cell and its id."""
        by_name: dict[str, list[str | bytes]] = {}
        for name, photo in self.files.items():
            path = PurePosixPath(name.casefold())
            for spelling in {str(path), path.name, path.stem}:
                by_name.setdefault(spelling, []).append(photo)
        found: list[list[str | bytes]] = [[] for _ in cells]
        for row, cell in enumerate(cells):
            for name in filter(None, map(str.strip, re.split(r"[;|\n]|(?<=\.\w{3}),|(?<=\.\w{4}),", cell))):
                if named := self._named(name.replace("\\", "/"), by_name):
                    found[row].append(named)
                else:
                    self.missing.append(f"{name} ({sources[row]})")
        in_cells = {photo for photos in found for photo in photos}
        rows_of: dict[tuple[str, ...], list[int]] = {}
        for row, text in enumerate(ids):
            if text:
                rows_of.setdefault(_pieces(text), []).append(row)
        for name, photo in self.files.items():
            for row in () if photo in in_cells else _rows_in(name, rows_of):
                found[row].append(photo)
        self.claimed.update(photo for photos in found for photo in photos)
        return [tuple(photos) for photos in found]

    def _named(self, name: str, by_name: dict[str, list[str | bytes]]) -> str | bytes | None:
        if self.home and os.path.isfile(path := os.path.join(self.home, name)):  # noqa: PTH113, PTH118
            return os.path.normpath(path)
        name = name.casefold().partition("?")[0]
        photos = by_name.get(name) or by_name.get(name.rpartition("/")[2], [])
        return photos[0] if len(photos) == 1 else None


def _pieces(text: str) -> tuple[str, ...]:
    """Runs of letters and of digits, so that 1998.12/a, 1998_12a and 1998-012-A are one id."""
    return tuple(piece.lstrip("0") or "0" for piece in re.findall(r"\d+|[^\W\d_]+", " ".join(words(text))))


def _rows_in(name: str, rows_of: dict[tuple[str, ...], list[int]]) -> list[int]:
    """The rows of the longest id in a file's path; of equally long ones the first, as in 12_3.jpg and 12/3.jpg."""
    path = PurePosixPath(name)
    pieces = _pieces(f"{path.parent.name} {path.stem}")[:24]
    spans = (pieces[at : at + size] for size in range(len(pieces), 0, -1) for at in range(len(pieces) - size + 1))
    return next((rows_of[span] for span in spans if span in rows_of), [])
