"""Train the critic of paths: train_critic.py DATA. It writes src/knowsight/models/paths/critic.safetensors.

The encoder learns from judged_paths.tsv: paths to the best candidates for training questions. The blend learns from
judged_answers.tsv: paths to the answers given to the gate's questions. All verdicts are model-labelled.
A question given as #ID is OK-VQA's; the others are model-written.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file
from shipped_questions import table
from torch import Tensor
from torch.nn import functional as F
from train_matcher import linear
from tuning import Tuner, by_length, fit, save

from knowsight.answer import Seen
from knowsight.datasets.catalog import read
from knowsight.datasets.example import percentile
from knowsight.models.folder import write_tensors
from knowsight.models.paths.critic import WEIGHTS, Critic, Offer, case

EPOCHS, CHECKED = 3, 4
"""Photos below that percentile are kept for checking."""
Judged = tuple[str, float]


def judged(name: str, data: Path) -> Iterator[tuple[dict[str, str], Offer, bool]]:
    """Each path with the row that holds its question: the nearest above that names a photo."""
    okvqa = {f"#{example.id}": example for example in read("okvqa", data, "train")}
    for row in table(name):
        if row["coco_id"]:
            asked = row
            if known := okvqa.get(row["question"]):
                asked |= {"question": known.question, "seen": row["seen"] or "|".join((known.labels or ())[:8])}
        facts = [tuple(fact.split("|")) for fact in row["path"].split(" / ")]
        yield asked, Offer(row["answer"], facts, float(row.get("evidence", 1))), row["bears"] == "yes"


def tune_encoder(data: Path) -> None:
    tuner, rows = Tuner(1), []
    for asked, offer, bears in judged("judged_paths.tsv", data):
        text = case(asked["question"], asked["seen"].split("|"), offer)
        rows.append((percentile(f"coco:{asked['coco_id']}"), (text, float(bears))))
    kept = [row for place, row in rows if place >= CHECKED]
    lengths = {text: len(tuner.tokenizer.encode(text)) for text, _ in kept}

    def loss(batch: list[Judged]) -> Tensor:
        texts, verdicts = zip(*batch, strict=True)
        return F.binary_cross_entropy_with_logits(tuner.head(tuner(texts))[:, 0], torch.tensor(verdicts))

    epochs = [by_length(kept, lambda row: lengths[row[0]], 32, seed) for seed in range(EPOCHS)]
    fit(tuner.adapters, epochs, loss, 9e-4, tuner.head)
    save(tuner.adapters, WEIGHTS, head=tuner.head.weight[0], bias=tuner.head.bias)
    texts, verdicts = zip(*(row for place, row in rows if place < CHECKED), strict=True)
    agreed = (Critic().verdicts(texts) > 0) == torch.tensor(verdicts).bool()
    print(f"Agrees with {agreed.float().mean():.1%} of {len(texts)} unseen verdicts, {sum(verdicts):.0f} of them yes")


def fit_blend(data: Path) -> None:
    critic, clues, verdicts = Critic(), [], []
    for asked, offer, bears in judged("judged_answers.tsv", data):
        pairs = (symbol.rpartition("=") for symbol in asked["seen"].split("|"))
        clues.append(critic.clues(asked["question"], [Seen(name, float(sure)) for name, _, sure in pairs], [offer]))
        verdicts.append(int(bears))
    [blend] = linear(torch.cat(clues)[:, :-1].numpy(), verdicts, 1, 1e-4)
    print("Blend:", blend.round(2))
    write_tensors({**load_file(WEIGHTS), "blend": torch.from_numpy(blend)}, WEIGHTS)


if __name__ == "__main__":
    tune_encoder(Path(sys.argv[1]))
    fit_blend(Path(sys.argv[1]))
