"""How often the gate prefers each branch, overall and by question type: the second paper's figure 2."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from knowsight.answer import Answer
from knowsight.datasets.example import Example
from knowsight.files import atomic
from knowsight.text import words

MOST_TYPES = 20
"""Rarer question types are pooled."""


def report(examples: Sequence[Example], answers: Sequence[Answer], out: Path | None = None) -> dict[str, Any]:
    """The percentage of answers in which each branch weighed most, with ties shared. `out` gets gate.png.

    A question's type is its data set's category, else its first word.
    """
    typed = [
        (example.category or " ".join(words(example.question)[:1]) or "none", answer.branches)
        for example, answer in zip(examples, answers, strict=True)
        if answer.branches
    ]
    if not typed:
        return {}
    common = dict(Counter(kind for kind, _ in typed).most_common(MOST_TYPES))
    groups = defaultdict(list)
    for kind, weights in typed:
        groups[kind if kind in common else "(rarer types)"].append(weights)
    everything = [weights for _, weights in typed]
    names = list(dict.fromkeys(name for weights in everything for name in weights))
    table: dict[str, Any] = {
        "preferred": _preferred(everything, names),
        "mean_weight": {name: round(fmean(weights.get(name, 0) for weights in everything), 3) for name in names},
        "by_type": {
            kind: {"questions": len(group), "preferred": _preferred(group, names)}
            for kind, group in sorted(groups.items(), key=lambda pair: -len(pair[1]))
        },
    }
    if out:
        rows = [(f"{kind[:40]} ({row['questions']:,})", row["preferred"]) for kind, row in table["by_type"].items()]
        with atomic(out / "gate.png") as draft:
            _plot([(f"all ({len(typed):,})", table["preferred"]), *rows], names, draft)
    return table


def _preferred(group: Sequence[dict[str, float]], names: Sequence[str]) -> dict[str, float]:
    wins = dict.fromkeys(names, 0.0)
    for weights in group:
        best = [name for name, weight in weights.items() if weight == max(weights.values())]
        for name in best:
            wins[name] += 1 / len(best)
    return {name: round(100 * count / len(group), 2) for name, count in wins.items()}


def _plot(rows: Sequence[tuple[str, dict[str, float]]], names: Sequence[str], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 1.4 + 0.35 * len(rows)), layout="constrained")
    axes, left = figure.subplots(), [0.0] * len(rows)
    for name in names:
        shares = [preferred[name] for _, preferred in rows]
        bars = axes.barh(range(len(rows)), shares, left=left, label=name)
        axes.bar_label(bars, [f"{share:.0f}" if share >= 5 else "" for share in shares], label_type="center", color="w")
        left = [start + share for start, share in zip(left, shares, strict=True)]
    axes.set_yticks(range(len(rows)), [label for label, _ in rows], parse_math=False)
    axes.set(xlabel="Questions on which the gate prefers the branch (%)", xlim=(0, 100))
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=len(names), frameon=False)
    figure.savefig(path, format="png", dpi=150)
