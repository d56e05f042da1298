"""The small file beside a table that says how to read it."""

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from knowsight.errors import KnowsightError, check_format
from knowsight.files import atomic

FORMAT_VERSION = 1
_HELP = {
    "layout": '"rows" (a row per thing), "triples", or "skip" to leave the sheet out',
    "id": 'each of these names a column by its header; "" for none',
    "kind": 'what sort of thing a row is, such as "vase"',
    "leave_out": "columns that must reach no answer, graph or cache",
    "names": 'readable names, such as ACCESSNO = "accession number"',
    "separators": 'for cells that hold several values, such as Materials = ";"',
}


class SheetMapping(BaseModel):
    """How to read one sheet. What is not set is worked out from the sheet."""

    model_config = ConfigDict(extra="forbid")

    layout: Literal["rows", "triples", "skip"] | None = None
    header_line: int | None = None
    id: str | None = None
    name: str | None = None
    alias: str | None = None
    kind: str | None = None
    description: str | None = None
    photo: str | None = None
    leave_out: list[str] = []
    names: dict[str, str] = {}
    separators: dict[str, str] = {}


class Mapping(SheetMapping):
    """A file's settings. A workbook has them under `sheets`, and its own `leave_out` holds for every sheet."""

    photos: str | None = None
    """The folder of example photos, relative to the table."""
    sheets: dict[str, SheetMapping] = {}

    def of_sheet(self, sheet: str) -> SheetMapping:
        return self.sheets.get(sheet, SheetMapping()) if sheet else self


def mapping_path(table: Path) -> Path:
    return table.with_name(f"{table.name}.mapping.toml")


def read_mapping(table: Path) -> Mapping:
    """The mapping beside a table, or an empty one."""
    path = mapping_path(table)
    if not path.exists():
        return Mapping()
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        check_format(str(path), settings.pop("format_version", FORMAT_VERSION), FORMAT_VERSION)
        return Mapping.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        raise KnowsightError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    except (OSError, ValueError) as error:
        raise KnowsightError(f"cannot read the mapping {path}: {error}") from None


def write_mapping(table: Path, mapping: Mapping) -> None:
    import tomlkit

    document = tomlkit.document()
    document.add(tomlkit.comment("How knowsight reads the table beside this file. Edit it, and check the table again."))
    document["format_version"] = FORMAT_VERSION
    if mapping.photos is not None:
        document["photos"] = mapping.photos
    if mapping.sheets:
        if mapping.leave_out:
            document["leave_out"] = mapping.leave_out
        document["sheets"] = {name: {} for name in mapping.sheets}
    for name, sheet in (mapping.sheets or {"": mapping}).items():
        section = document["sheets"][name] if name else document  # type: ignore[index]
        for key, value in sheet.model_dump(exclude_none=True, include=set(SheetMapping.model_fields)).items():
            item = tomlkit.item(value)
            section[key] = item.comment(_HELP[key]) if key in _HELP else item  # type: ignore[index]
    with atomic(mapping_path(table)) as draft:
        draft.write_text(tomlkit.dumps(document), encoding="utf-8")
