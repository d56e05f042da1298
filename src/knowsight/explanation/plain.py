"""An answer and its evidence as lines for a terminal."""

import re

from knowsight.answer import Answer, Fact, Seen

_DECLINES = {
    "not_recorded": "not recorded: the facts hold no answer to this",
    "unknown_thing": "unknown thing: no row of your table fits the photo",
    "ambiguous": "ambiguous: several rows fit equally, and they disagree",
}
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
_MOST_SEEN = 5


def printable(text: str) -> str:
    """One line, with nothing in it that a terminal would take for a command."""
    return _CONTROLS.sub(" ", text)


def describe(answer: Answer) -> str:
    lines = [f"{answer.answer}  ({answer.confidence:.2f})" if answer.answer is not None else _DECLINES[answer.status]]
    cited = {name.casefold() for path in answer.paths for fact in path.facts for name in (fact.head, fact.tail)}
    seen = [thing for at, thing in enumerate(answer.seen) if at < _MOST_SEEN or thing.concept.casefold() in cited]
    if seen:
        lines.append(f"  seen: {', '.join(map(_thing, seen))}")
    for path in answer.paths:
        lines.append(f"  {', '.join(map(_arrow, path.facts))}   {path.share:.0%} of the graph's evidence")
        lines.append(f"    from {', '.join(dict.fromkeys(fact.source for fact in path.facts))}")
    for number, step in enumerate(answer.steps, 1):
        regions = ", ".join(f"{_thing(region)}{_box(region)}" for region in step.regions)
        lines.append(f'  step {number}: {step.module} ({step.weight:.2f}) read "{" ".join(step.words)}": {regions}')
    if answer.alternatives:
        others = (
            f"{other.answer} ({other.confidence:.2f}{f', {other.source}' if other.source else ''})"
            for other in answer.alternatives
        )
        lines.append(f"  {'candidates' if answer.answer is None else 'or'}: {', '.join(others)}")
    if answer.answer is not None:
        if len(answer.branches) > 1:
            lines.append(f"  weights: {', '.join(f'{name} {weight:.2f}' for name, weight in answer.branches.items())}")
        by_facts = answer.decided_by == "facts"
        lines.append(
            "  The facts decided this answer."
            if by_facts
            else "  No fact changed this answer: it is the same with no graph."
        )
    return "\n".join(map(printable, lines))


def _thing(thing: Seen) -> str:
    return f"{thing.concept} ({thing.confidence:.2f})"


def _box(thing: Seen) -> str:
    return f" at [{', '.join(f'{edge:.2f}' for edge in thing.box)}]" if thing.box else ""


def _arrow(fact: Fact) -> str:
    return f"{fact.head} --{fact.relation}--> {fact.tail}"
