"""Word vectors from a GloVe text file."""

import re
from collections.abc import Container, Sequence
from pathlib import Path

import torch
from torch import Tensor

from knowsight.errors import KnowsightError, TooLargeError
from knowsight.progress import track
from knowsight.text import words

LONGEST_LINE = 1 << 20
_COUNTS = re.compile(r"\s*\d+\s+\d+\s*")


def glove_vectors(path: Path, names: Sequence[str]) -> Tensor:
    """[names, width] the mean vector of each name's words; zero where the file has none of them."""
    phrases = [words(name) for name in names]
    found = read_glove(path, {word for phrase in phrases for word in phrase})
    unknown = torch.zeros_like(next(iter(found.values())))
    known = [[found[word] for word in phrase if word in found] or [unknown] for phrase in phrases]
    return torch.stack([torch.stack(vectors).mean(0) for vectors in known])


def read_glove(path: Path, wanted: Container[str]) -> dict[str, Tensor]:
    """The vectors of some lower-case words; at least one. A capitalised entry serves where there is no other.

    A line is a word and its numbers. word2vec's first line, of two counts, is skipped.
    """
    found: dict[str, Tensor] = {}
    width = 0
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(track(iter(lambda: file.readline(LONGEST_LINE), ""), "Reading vectors"), 1):
            if len(line) == LONGEST_LINE:
                raise TooLargeError(f"{path}:{number} is longer than {LONGEST_LINE:,} characters")
            if not line.strip() or (not width and _COUNTS.fullmatch(line)):
                continue
            word = line.split(maxsplit=1)[0]
            if width and word.casefold() not in wanted:
                continue
            parts = line.split()[1:]
            if width and len(parts) > width:  # The largest files hold a few entries with spaces in them.
                continue
            vector, width = _numbers(parts, width, f"{path}:{number}"), len(parts)
            if word in wanted or (word.casefold() in wanted and word.casefold() not in found):
                found[word.casefold()] = vector
    if not found:
        raise KnowsightError(f"{path} has a vector for none of the words that the model needs")
    return found


def _numbers(parts: Sequence[str], width: int, place: str) -> Tensor:
    try:
        vector = torch.tensor([float(part) for part in parts])
    except ValueError:
        vector = torch.empty(0)
    if len(vector) < max(1, width) or not vector.isfinite().all():
        raise KnowsightError(f"{place} is not a word and {width or 'its'} numbers, as in an unpacked GloVe file")
    return vector
