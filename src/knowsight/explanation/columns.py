"""Plain-text tables for the terminal."""

from collections.abc import Iterable, Sequence

from knowsight.explanation.plain import printable


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns. Line breaks and terminal control codes in a cell become spaces."""
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
