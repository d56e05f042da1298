"""`knowsight facts check`: preview how a table is read, and write its mapping."""

from pathlib import Path
from typing import Annotated

import typer


def check(
    files: Annotated[list[Path], typer.Argument(help="Tables or lists of triples: CSV, TSV, xlsx or JSON lines.")],
    photos: Annotated[Path | None, typer.Option(help="A folder of example photos whose names hold the ids.")] = None,
    write: Annotated[bool, typer.Option(help="Write an editable mapping beside a table that has none.")] = True,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Rewrite the mapping, keeping its settings.")] = False,
) -> None:
    """Show how each table is read, and write a mapping that you can edit."""
    from knowsight.errors import KnowsightError
    from knowsight.tables.mapping import mapping_path, read_mapping, write_mapping
    from knowsight.tables.preview import describe, mapping_for
    from knowsight.tables.reading import read

    problems = []
    for file in files:
        reading = read(file, photos)
        print("\n".join(describe(reading)))
        problems += reading.problems
        path = mapping_path(file)
        if path.exists() and not overwrite:
            print(f"Read under the mapping {path}")
        elif write and any(table.has_rows for _, table in reading.sheets):
            write_mapping(file, mapping_for(file, reading, read_mapping(file), photos))
            print(f"Wrote {path}: edit it to rename, split or leave out columns")
    if problems:
        raise KnowsightError(f"{len(problems)} of the rows cannot be read; the first: {problems[0]}")
