"""Rebuild the shipped SigLIP text vectors, which spare users minutes of work before their first answer.

Run it after changing the embedded graph's visible concepts or a shipped model's answers.
"""

import json

import torch
from safetensors.torch import save_file

from knowsight.knowledge.embedded import embedded_graph
from knowsight.models.folder import MANIFEST, SHIPPED
from knowsight.perception.symbols import SHIPPED_VECTORS, caption
from knowsight.pretrained.siglip import siglip
from knowsight.text import concept_id

if __name__ == "__main__":
    graph = embedded_graph()
    names = [graph.name(index) for index in graph.visible]
    for manifest in sorted(SHIPPED.glob(f"*/{MANIFEST}")):
        names += json.loads(manifest.read_text(encoding="utf-8"))["answers"]
    by_id = dict(sorted({concept_id(name): name for name in reversed(names)}.items()))
    vectors = siglip().embed_texts([caption(name) for name in by_id.values()])
    small = (vectors * 127 / vectors.abs().amax(1, keepdim=True)).round().to(torch.int8)
    save_file({"ids": torch.tensor(list(by_id)), "vectors": small}, SHIPPED_VECTORS)
    print(f"{len(by_id):,} vectors in {SHIPPED_VECTORS}")
