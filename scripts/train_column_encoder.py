"""Tune the encoder that places a question near the column that it asks for: train_column_encoder.py DATA.

It writes src/knowsight/tables/encoder.safetensors. Run train_matcher.py after it.
"""

import random
import sys
from functools import cache
from pathlib import Path

import torch
from torch import Tensor
from tuning import Tuner, fit, save
from written_catalogues import CHECK, ENCODER, Written, tenth, written

from knowsight.datasets.catalog import training_examples
from knowsight.tables.evidence import column_text
from knowsight.tables.headers import label_of
from knowsight.tables.question import readings
from knowsight.tables.senses import ADAPTER

EPOCHS, CATALOGUES, QUESTIONS, STRAYS = 14, 4, 16, 5
"""A step takes some catalogues, some questions of each, and for each some general questions of the data sets."""
Batch = list[tuple[Written, list[tuple[str, str]]]]


def general_questions(data: Path, tenths: range) -> list[str]:
    """Questions that no table answers. OK-VQA's with a photo are kept back, to measure whole answers on."""
    examples = [example for example in training_examples("okvqa", data) if not example.photo]
    examples += training_examples("aokvqa", data)[:5000] + training_examples("vqav2", data)[:2000]
    return sorted({example.question for example in examples if tenth(example.question) in tenths})


@cache
def as_read(question: str, table: Written) -> str:
    return readings(question, table.catalogue)[-1].text


def asked(table: Written) -> list[tuple[str, str]]:
    return [(question, header) for header, questions in table.questions.items() for question in questions]


def outcomes(tuner: Tuner, batch: Batch, rng: random.Random) -> list[tuple[Tensor, Tensor]]:
    """For each catalogue, logits [questions, columns + missing + general] and which outcomes are right.

    A tenth of the columns are left out, so that their questions lack an answer.
    """
    kept = [[header for header in table.values if rng.random() > 0.1] for table, _ in batch]
    columns = [
        column_text(label_of(header), rng.sample(table.values[header], rng.choice([2, 3, 3])))
        for (table, _), headers in zip(batch, kept, strict=True)
        for header in headers
    ]
    texts = [as_read(question, table) for table, questions in batch for question, _ in questions]
    short = sorted(range(len(texts)), key=lambda at: len(texts[at]))
    halves = (short[: 3 * len(short) // 4], short[3 * len(short) // 4 :])
    vectors = torch.cat([tuner([texts[at] for at in half]) for half in halves])[torch.tensor(short).argsort()]
    found = []
    parts = zip(
        batch, kept, vectors.split([len(q) for _, q in batch]), tuner(columns).split(list(map(len, kept))), strict=True
    )
    for (_, questions), headers, asking, offered in parts:
        logits = torch.cat([20 * asking @ offered.T - 8, 3 * tuner.head(asking)], 1)
        right = [
            [*(wanted == header for header in headers), wanted not in ("general", *headers), wanted == "general"]
            for _, wanted in questions
        ]
        found.append((logits, torch.tensor(right)))
    return found


def main(data: Path) -> None:
    rng, tuner, general, tables = random.Random(0), Tuner(2), general_questions(data, ENCODER), written(ENCODER)

    def epoch() -> list[Batch]:
        draws = [
            (
                table,
                [*rng.sample(asked(table), QUESTIONS), *((text, "general") for text in rng.sample(general, STRAYS))],
            )
            for table in rng.sample(tables, len(tables))
        ]
        return [draws[start : start + CATALOGUES] for start in range(0, len(draws), CATALOGUES)]

    def loss(batch: Batch) -> Tensor:
        return -torch.cat([logits.log_softmax(1)[right] for logits, right in outcomes(tuner, batch, rng)]).mean()

    fit(tuner.adapters, [epoch() for _ in range(EPOCHS)], loss, 1.2e-3, tuner.head)
    with torch.no_grad():
        checked = [outcomes(tuner, [(table, asked(table))], rng)[0] for table in written(CHECK)]
    hits = torch.cat([right.gather(1, logits.argmax(1, keepdim=True)) for logits, right in checked])
    print(f"Unseen catalogues: {hits.float().mean():.1%} of {len(hits)} questions right, by the encoder alone")
    save(tuner.adapters, ADAPTER)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
