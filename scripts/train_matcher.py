"""Train the matcher that ties a question to a column of the user's table: train_matcher.py DATA.

It learns from generated catalogues, and from the written ones that its encoder was not tuned on.
It writes src/knowsight/tables/matcher.safetensors, and measures on a sixth of the senses and a fifth of the wordings,
which training never sees. In use the matcher looks up all of senses.txt, so new senses need no new weights.
The questions that must be left to the trained model come from the training parts of OK-VQA, A-OKVQA and VQAv2.
"""

import argparse
import copy
import random
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from generated_catalogues import GENERAL, MISSING, Case, World, spelling
from safetensors.torch import save_file
from shipped_questions import branch_questions
from torch import Tensor
from torch.nn import functional as F
from train_column_encoder import general_questions
from written_catalogues import CHECK, SCORER, Written, written

from knowsight.files import atomic, cache_dir
from knowsight.progress import track
from knowsight.tables.evidence import Evidence, profile_texts, samples
from knowsight.tables.headers import label_of
from knowsight.tables.matcher import WEIGHTS, Scorer
from knowsight.tables.question import Question, readings
from knowsight.tables.senses import TYPES, Bank, Sense, embed, encoder, senses
from knowsight.tables.values import shapes

FOLDS = 3
_LIKE_A_RECORD = re.compile(r"^(who|whose|where|when)\b|\b(company|airline|store|city|taken|from\?)")
Drawn = list[tuple[World | Written, list[Case]]]
Sample = tuple[Tensor, Tensor, str]
"""Features [R, F], which of the R + 2 outcomes are right, and the kind of question."""


class Vectors:
    """Sentence vectors, kept on disk between runs."""

    def __init__(self) -> None:
        self.path = cache_dir("benchmarks") / f"catalogue-sentences-{encoder().key}.npz"
        stored = np.load(self.path) if self.path.exists() else {"texts": np.array(""), "vectors": []}
        self.known = dict(zip(str(stored["texts"]).split("\n"), stored["vectors"], strict=False))

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        new = [text for text in dict.fromkeys(texts) if text not in self.known]
        for start in range(0, len(new), 4096):
            self.known.update(zip(new[start : start + 4096], embed(new[start : start + 4096]), strict=True))
        return np.stack([self.known[text] for text in texts])

    def save(self) -> None:
        with atomic(self.path) as draft, draft.open("wb") as file:
            np.savez(file, texts=np.array("\n".join(self.known)), vectors=np.stack(list(self.known.values())))


def bucket(text: str, count: int) -> int:
    return zlib.crc32(text.encode()) % count


def fold(case: Case) -> int:
    return bucket(case.sense.name if case.sense else case.question, FOLDS)


@cache
def read_case(case: Case, world: World | Written) -> Question:
    """The reading whose subject is one of the catalogue's things, not a supplier or another value."""
    found = readings(case.question, world.catalogue)
    return next((q for q in found if set(q.named) <= set(world.catalogue.pictured)), found[-1])


def draw(known: list[Sense], general: list[str], worlds: int, seed: int) -> Iterator[tuple[World, list[Case]]]:
    rng = random.Random(seed)
    everyday = known[-1]
    for _ in range(worlds):
        world = World(known, rng)
        if world.fields:
            cases = [case for _ in range(18) if (case := world.case())]
            wording = rng.choice(everyday["q"])
            cases += [Case(question, "general", [GENERAL]) for question in rng.sample(general, 16)]
            yield world, [*cases, Case(wording, "everyday", [GENERAL], everyday, wording)]


def draw_written(tables: list[Written], general: list[str], seed: int) -> Drawn:
    """Each catalogue whole, and again without two columns, whose questions then lack an answer."""
    rng, drawn = random.Random(seed), []
    for table in tables:
        for gone in ([], rng.sample(list(table.values), 2)):
            left = replace(
                table, values={header: cells for header, cells in table.values.items() if header not in gone}
            )
            cases = [Case(question, "general", [GENERAL]) for question in rng.sample(general, 30)]
            for header, questions in table.questions.items():
                if header in left.values:
                    cases += [Case(text, "written", [((label_of(header), False),)]) for text in questions]
                elif header == "general":
                    cases += [Case(text, "near miss", [GENERAL]) for text in questions]
                else:
                    cases += [Case(text, "missing", [MISSING]) for text in questions]
            drawn.append((left, cases))
    return drawn


def linear(inputs: np.ndarray, labels: Sequence[int], classes: int, decay: float) -> np.ndarray:
    """Logistic regression, as [classes, D + 1] with the bias last. One class is yes against no."""
    x, y = F.pad(torch.from_numpy(inputs).float(), (0, 1), value=1.0), torch.tensor(labels)
    weight = torch.zeros(classes, x.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS([weight], max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        logits = x @ weight.T
        value = F.cross_entropy(F.pad(logits, (1, 0)) if classes == 1 else logits, y)
        value = value + decay * weight[:, :-1].square().sum()
        value.backward()
        return value

    optimiser.step(loss)
    return weight.detach().numpy()


def prefetch(drawn: Drawn, vectors: Vectors) -> None:
    """Encode in large batches, which is many times faster."""
    steps = dict.fromkeys(step for world, _ in drawn for route in world.catalogue.pictured_routes for step in route)
    vectors([text for step in steps for text in profile_texts(step)])
    vectors([read_case(case, world).text for world, cases in drawn for case in cases])


def fit_probes(drawn: Drawn, vectors: Vectors) -> list[dict[str, np.ndarray]]:
    """The probes without each fold of senses, whose outputs the scorer learns from, and last those fitted on all."""
    prefetch(drawn, vectors)
    columns, types = [], []
    for world in (world for world, _ in drawn if isinstance(world, World)):
        for step in {step for route in world.catalogue.pictured_routes for step in route}:
            fields = [f for first in world.fields for f in (first, *first.then)]
            for f in (f for f in fields if (f.header, f.backward) == (step.columns[0].header, step.backward)):
                label, _, values = vectors(profile_texts(step)[:3])
                columns.append(np.concatenate([label, values, shapes(samples(step))]))
                types.append(TYPES.index(f.sense.type))
    column = linear(np.stack(columns), types, len(TYPES), 5e-4)
    asked = {read_case(case, world).text: case for world, cases in drawn for case in cases}
    probes = []
    for held in range(FOLDS + 1):
        kept = {text: case for text, case in asked.items() if fold(case) != held}
        typed = {t: c.sense.type for t, c in kept.items() if c.sense and c.kind not in ("everyday", "by value")}
        answer = linear(vectors(list(typed)), [TYPES.index(kind) for kind in typed.values()], len(TYPES), 1e-4)
        labels = [
            int(not case.sense.everyday if case.sense else case.kind in ("written", "missing"))
            for case in kept.values()
        ]
        probes.append({"column": column, "answer": answer, "record": linear(vectors(list(kept)), labels, 1, 3e-5)})
    return probes


def featurise(
    drawn: Drawn, bank: Bank, probes: list[dict[str, np.ndarray]], vectors: Vectors, hide: bool
) -> list[Sample]:
    """With `hide`, a question's own wording is never in the bank, and often its header or its whole sense is not."""
    prefetch(drawn, vectors)
    rng, evidence, found = np.random.default_rng(0), Evidence(bank, probes[-1], vectors), []
    place = {sense.name: at for at, sense in enumerate(bank.senses)}
    texts = np.array([text for _, text in bank.wordings])
    for start in track(range(0, len(drawn), 100), "Describing questions"):
        waiting = []
        for world, cases in drawn[start : start + 100]:
            routes = world.catalogue.pictured_routes
            generated = isinstance(world, World)
            if hide:
                evidence.known_senses = rng.random(len(bank.senses)) > generated * rng.choice([0.0, 0.15, 0.5])
                kept = rng.random(len(bank.headers)) > generated * 0.2
                evidence.known_headers = evidence.known_senses[bank.header_sense] & kept
            profiles = {step: evidence.profile(step) for step in {step for route in routes for step in route}}
            present = [place[sense.name] for sense in (world.senses() if generated else []) if sense.name in place]
            answerable = bank.wording_vectors[bank.kinship[present].any(0)[bank.wording_sense]]
            for case in cases:
                question = read_case(case, world)
                right = [spelling(route) in case.right for route in routes]
                # A stray question that a column of this catalogue does answer is no example of one that it does not.
                alike = (answerable @ bank.centred(vectors([question.text])[0])).max(initial=0)
                words = set(question.content)
                labelled = case.kind != "reverse" and any(words and words <= set(s.label.split()) for s in profiles)
                refused = [MISSING in case.right, GENERAL in case.right]
                if any(right) or (any(refused) and alike < 0.88 and not labelled):
                    if hide:
                        evidence.known_wordings = evidence.known_senses[bank.wording_sense] & (texts != case.wording)
                    wording = evidence.wording(question, routes, profiles)
                    waiting.append((case, wording, evidence.known_wordings, right + refused))
        vectors([text for _, wording, _, _ in waiting for text in wording.texts])
        for case, wording, evidence.known_wordings, right in waiting:
            evidence.probes = probes[fold(case) if hide else -1]
            found.append((torch.from_numpy(evidence.features(wording)), torch.tensor(right), case.kind))
    return found


def batches(found: list[Sample]) -> list[tuple[Tensor, Tensor, Tensor, list[str]]]:
    ordered = sorted(random.Random(0).sample(found, len(found)), key=lambda sample: len(sample[0]))
    stacked = []
    for start in range(0, len(ordered), 128):
        tables, rights, kinds = zip(*ordered[start : start + 128], strict=True)
        features = torch.nn.utils.rnn.pad_sequence(list(tables), batch_first=True)
        present = torch.arange(features.shape[1]) < torch.tensor([len(table) for table in tables])[:, None]
        right = torch.stack([torch.cat([F.pad(r[:-2], (0, features.shape[1] + 2 - len(r))), r[-2:]]) for r in rights])
        stacked.append((features, present, right, list(kinds)))
    return stacked


def fit(found: list[Sample], epochs: int = 12) -> Scorer:
    torch.manual_seed(0)
    stacked, scorer = batches(found), Scorer(found[0][0].shape[1])
    optimiser = torch.optim.AdamW(scorer.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=epochs * len(stacked))
    for _ in track(range(epochs), "Fitting"):
        for at in torch.randperm(len(stacked)).tolist():
            features, present, right, _ = stacked[at]
            loss = -scorer(features, present).log_softmax(1).masked_fill(~right, -1e4).logsumexp(1).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    return scorer


@torch.no_grad()
def report(title: str, scorer: Scorer, found: list[Sample]) -> None:
    outcomes = defaultdict(list)
    for features, present, right, kinds in batches(found):
        chances = scorer(features, present).softmax(1)
        routed = chances[:, :-2].sum(1) > 0.5
        hit = right.gather(1, chances[:, :-2].argmax(1, keepdim=True))[:, 0]
        for kind, good in zip(kinds, torch.where(routed, hit, right[:, -2:].any(1)).tolist(), strict=True):
            outcomes[kind].append(good)
    print(
        f"{title}: "
        + ", ".join(f"{kind} {np.mean(good):.1%} of {len(good)}" for kind, good in sorted(outcomes.items()))
    )


def split(known: list[Sense]) -> tuple[list[Sense], list[Sense], list[Sense]]:
    """The senses to train on, less a fifth of their wordings; the same with only that fifth; the senses held out."""
    needed = {"name", "supplier", "based", "everyday", *(sense.parent for sense in known)}
    unseen = [sense for sense in known if sense.name not in needed and bucket(sense.name, 6) == 0]
    trained, reworded = ([copy.deepcopy(sense) for sense in known if sense not in unseen] for _ in range(2))
    for kept, held in zip(trained, reworded, strict=True):
        wordings = sorted(kept["q"], key=lambda text: bucket(text, 1000))
        count = max(1, len(wordings) // 5)
        kept.lists["q"], held.lists["q"] = wordings[count:], wordings[:count]
    return trained, reworded, unseen


def near_misses(data: Path, general: list[str]) -> list[str]:
    """More of the general questions that open as a table's do: the data sets' own, and model-written ones."""
    more = {e.question for e in branch_questions(data) if str(e.id).startswith(("label", "photo"))}
    return [text for text in (*general * 3, *sorted(more)) if _LIKE_A_RECORD.search(text.lower())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--worlds", type=int, default=1400)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    options = parser.parse_args()
    general, checking = (general_questions(options.data, tenths) for tenths in (SCORER, CHECK))
    known, reworded, unseen = split(senses())
    vectors, bank = Vectors(), Bank(known)
    general += near_misses(options.data, general)
    drawn: Drawn = [*draw(known, general, options.worlds, seed=0), *draw_written(written(SCORER), general, seed=0)]
    probes = fit_probes(drawn, vectors)
    scorer = fit(featurise(drawn, bank, probes, vectors, hide=True))
    report("New wordings", scorer, featurise(list(draw(reworded, checking, 150, 1)), bank, probes, vectors, False))
    report("Written", scorer, featurise(draw_written(written(CHECK), checking, 1), bank, probes, vectors, False))
    rng = random.Random(2)
    worlds = [World(known, rng, (sense,)) for sense in unseen * 4]
    cases = [[c for _ in range(12) if (c := w.case(w.fields[0])) and c.sense in unseen] for w in worlds]
    report("New columns", scorer, featurise(list(zip(worlds, cases, strict=True)), bank, probes, vectors, False))
    vectors.save()
    weights = {f"probe.{name}": torch.from_numpy(weight) for name, weight in probes[-1].items()}
    with atomic(options.out) as draft:
        save_file({**scorer.state_dict(), **weights}, draft)


if __name__ == "__main__":
    main()
