"""The peers, as their model cards use them: stock.py PHOTO QUESTION is the minimal BLIP-VQA script."""

import sys

import torch
from PIL import Image

BLIP, SMOLVLM = "Salesforce/blip-vqa-base", "HuggingFaceTB/SmolVLM-500M-Instruct"


def source(name):
    """The pinned files on disk, so that no peer is timed waiting for the network."""
    from knowsight.pretrained.hub import Checkpoint

    extra = ["chat_template.json", "processor_config.json"] if name == SMOLVLM else []
    return Checkpoint(name).folder("preprocessor_config.json", "tokenizer_config.json", "tokenizer.json", *extra)


def blip(dtype=torch.float32):
    from transformers import BlipForQuestionAnswering, BlipProcessor

    processor = BlipProcessor.from_pretrained(source(BLIP))
    model = BlipForQuestionAnswering.from_pretrained(source(BLIP), dtype=dtype)

    def ask(photo, question):
        inputs = processor(Image.open(photo).convert("RGB"), question, return_tensors="pt").to(dtype)
        return processor.decode(model.generate(**inputs, max_new_tokens=10)[0], skip_special_tokens=True)

    return ask


def smolvlm():
    """On one tile, which is many times quicker than its default of up to seventeen."""
    from transformers import AutoModelForImageTextToText, AutoProcessor

    processor = AutoProcessor.from_pretrained(source(SMOLVLM), do_image_splitting=False)
    model = AutoModelForImageTextToText.from_pretrained(source(SMOLVLM))

    def ask(photo, question):
        content = [{"type": "image"}, {"type": "text", "text": f"{question}\nAnswer briefly."}]
        prompt = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
        inputs = processor(text=prompt, images=[Image.open(photo).convert("RGB")], return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=10)[0, inputs["input_ids"].shape[1] :]
        return processor.decode(tokens, skip_special_tokens=True).strip(" .")

    return ask


PEERS = {"stock-blip": blip, "stock-blip-bfloat16": lambda: blip(torch.bfloat16), "stock-smolvlm": smolvlm}

if __name__ == "__main__":
    print(blip()(*sys.argv[1:]))
