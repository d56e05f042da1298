"""Weigh the values that the likely things lead to, and give the answer or the reason for having none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from knowsight.answer import Alternative, Answer, FactPath, Seen, Status
from knowsight.tables.catalogue import Trail
from knowsight.tables.recognition import Chances

_TIE = 0.75
"""An answer with this much of the best one's evidence makes the question ambiguous."""
_SHOWN = 5
_LISTED = 20


@dataclass(frozen=True)
class Finding:
    """An answer that one trail gives, and the part of the whole evidence that rests on it."""

    answer: str
    evidence: float
    trail: Trail


def declined(status: Status, seen: tuple[Seen, ...] = ()) -> Answer:
    return Answer(None, 0.0, status, decided_by="facts", branches={"table": 1.0}, seen=seen)


def seen_of(chances: Chances) -> tuple[Seen, ...]:
    likeliest = sorted(chances.items(), key=lambda pair: -pair[1])[:_SHOWN]
    return tuple(Seen(thing.name, chance) for thing, chance in likeliest if chance >= 0.05)


def decide(findings: Sequence[Finding], blank: float, trust: float, seen: tuple[Seen, ...], many: bool) -> Answer:
    """`blank` is the chance of things that lack the value, and `trust` the chance that the route is the right one.

    With `many`, the findings are all true together, as a dish's ingredients are, and so they do not compete.
    """
    groups: dict[str, list[Finding]] = {}
    for finding in sorted(findings, key=lambda finding: -finding.evidence):
        groups.setdefault(" ".join(finding.answer.casefold().split()), []).append(finding)
    ranked = sorted(((sum(f.evidence for f in group), group) for group in groups.values()), key=lambda pair: -pair[0])
    if not ranked or ranked[0][0] < _TIE * blank:
        return declined("not_recorded", seen)
    options = tuple(
        Alternative(group[0].answer, min(1.0, trust * evidence), group[0].trail.facts[-1].source or None)
        for evidence, group in ranked[:_LISTED]
        if evidence >= 0.02 * ranked[0][0]
    )
    best, group = ranked[0]
    if max(blank, ranked[1][0] if len(ranked) > 1 and not many else 0) >= _TIE * best:
        return replace(declined("ambiguous", seen), alternatives=options)
    return replace(
        declined("answered", seen),
        answer=options[0].answer,
        confidence=options[0].confidence,
        alternatives=options[1:],
        branch_answers={"table": options[:_SHOWN]},
        paths=tuple(FactPath(finding.evidence / best, finding.trail.facts) for finding in group[:_SHOWN]),
    )
