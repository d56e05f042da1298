"""FVQA's facts: all_fact_triples_release.json, or a table with the columns e1, relation, e2 and surface."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import IO, Any

import ijson

from knowsight.answer import Triple
from knowsight.knowledge.sources.reading import BAD_RECORD, Report, Row, Statement, lines, parse_lines, text_of
from knowsight.knowledge.sources.spelling import concept_name, relation_name

_MARKED = re.compile(r"\[\[(?:(?:an?|the) )?([^\[\]]+)\]\]", re.IGNORECASE)
_COMPARISON = re.compile(r"\b(?:(?:more|less) \w+|\w+er|worse) than\b")


def read_json(file: IO[bytes], report: Report) -> Iterator[Row]:
    for key, fact in ijson.kvitems(file, "", use_float=True):
        try:
            triple = released_fact(fact)
        except BAD_RECORD as error:
            report.add_bad(key, error)
            continue
        yield 0, (*triple, 1.0)


def read_table(file: IO[bytes], report: Report) -> Iterator[Row]:
    """Every fact weighs the same: a count of the questions that it supports would give answers away."""
    numbered = lines(file, report)
    header = next(numbered)[1].rstrip("\n").split("\t")

    def parse(line: str) -> Statement:
        row = dict(zip(header, line.rstrip("\n").split("\t"), strict=True))
        return *worded(row["e1"], row["relation"], row["e2"], row["surface"]), 1.0

    return parse_lines(numbered, parse, report)


def released_fact(fact: Any) -> Triple:
    """One entry of all_fact_triples_release.json."""
    return worded(text_of(fact["e1_label"]), text_of(fact["r"]), text_of(fact["e2_label"]), fact.get("surface") or "")


def worded(head: str, relation: str, tail: str, surface: str) -> Triple:
    """A fact in the words of its sentence, which the questions' writers saw: "[[donut]] is ...", not `Doughnut`."""
    ends = [concept_name(end.removeprefix("Category:")) for end in (head, tail)]
    if len(marked := _MARKED.findall(surface)) == 2:
        ends = max(marked, marked[::-1], key=lambda order: sum(map(_likeness, ends, order)))
    relation = relation.rpartition("/")[2]
    if relation.endswith(("#f", "#r")):  # WebChild's comparisons, forward and reversed
        spelt = _COMPARISON.search(surface)
        relation = spelt[0] if spelt else f"{'more' if relation[-1] == 'f' else 'less'} {relation[:-2]} than"
    return concept_name(ends[0]), relation_name(relation), concept_name(ends[1])


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one[:100].lower(), other[:100].lower()).ratio()
