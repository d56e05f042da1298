"""Tiny random checkpoints in the published layouts, and the contract that every preset must meet."""

import json
import os
import socket
import string
import subprocess
import sys

import torch
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from typer.testing import CliRunner

SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
VISION = {**SIZES, "image_size": 32, "patch_size": 8}
SMOLVLM_TOKENS = ["<image>", "<|im_start|>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]


def word_piece_tokenizer(words=(), extra=()):
    """Whole `words`, and any other ASCII text letter by letter."""
    letters = string.ascii_lowercase + string.digits
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *extra]
    pieces = dict.fromkeys([*specials, *letters, *string.punctuation, *(f"##{c}" for c in letters), *words])
    tokenizer = Tokenizer(models.WordPiece({piece: at for at, piece in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.add_special_tokens(specials)
    return tokenizer


def save(model, tokenizer, folder):
    model.eval().save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)


def text_encoder(folder, words=()):
    """A BERT folder, to give as a branch's `encoder`."""
    from transformers import BertConfig, BertModel

    tokenizer = word_piece_tokenizer(words)
    torch.manual_seed(0)
    model = BertModel(BertConfig(vocab_size=tokenizer.get_vocab_size(), max_position_embeddings=64, **SIZES))
    return save(model, tokenizer, folder)


def _shaken(model):
    """Published initialisations are so small that a wrong wire would hardly show in the outputs."""
    torch.manual_seed(0)
    for parameter in model.parameters():
        parameter.data += 0.08 * torch.randn_like(parameter)
    return model


def blip(folder):
    from transformers import BlipConfig, BlipForQuestionAnswering

    tokenizer = word_piece_tokenizer(extra=["[DEC]"])
    text = {**SIZES, "vocab_size": tokenizer.get_vocab_size(), "bos_token_id": 5, "sep_token_id": 3}
    return save(
        _shaken(BlipForQuestionAnswering(BlipConfig(text_config=text, vision_config=VISION))), tokenizer, folder
    )


def smolvlm(folder):
    from transformers import Idefics3Config, Idefics3ForConditionalGeneration

    tokenizer = word_piece_tokenizer(extra=SMOLVLM_TOKENS)
    text = {**SIZES, "model_type": "llama", "num_key_value_heads": 2, "vocab_size": tokenizer.get_vocab_size()}
    config = Idefics3Config(text_config=text, vision_config=VISION, scale_factor=2, image_token_id=5, pad_token_id=0)
    return save(_shaken(Idefics3ForConditionalGeneration(config)), tokenizer, folder)


def siglip(folder):
    from transformers import SiglipConfig, SiglipModel

    tokenizer = word_piece_tokenizer(extra=["</s>"])
    text = {**SIZES, "vocab_size": tokenizer.get_vocab_size(), "max_position_embeddings": 16}
    return save(_shaken(SiglipModel(SiglipConfig(text_config=text, vision_config=VISION))), tokenizer, folder)


def run(*arguments):
    """Run the command line in this process and return its standard output."""
    from knowsight.app.main import app

    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def torchrun(*arguments):
    """Run the command line in two processes on loopback."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    environment = {
        **os.environ,
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
        "CUDA_VISIBLE_DEVICES": "",
    }
    command = [sys.executable, *launcher, "-m", "knowsight", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=600)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def check_contract(recipe, train, test, out, *, knowledge=None, at_least=0.9):
    """The recipe learns the task, and its folder gives the same answer through `ask --model` as through Python.

    At least one test example must have a photo. Returns the loaded guide.
    """
    from knowsight import Knowsight
    from knowsight.training.trainer import train as fit

    fit(recipe, train, out, knowledge=knowledge)
    guide = Knowsight.load(out)
    answers = guide.answer([guide.query(example) for example in test])
    right = sum(answer.answer in example.answers for answer, example in zip(answers, test, strict=True))
    assert right >= at_least * len(test), f"{right} of {len(test)}"
    for answer in answers:
        assert abs(sum(answer.branches.values()) - 1) < 1e-4
        assert 0 <= answer.confidence <= 1
    example = next(example for example in test if example.photo)
    printed = json.loads(run("ask", example.photo, example.question, "--model", out, "--json"))
    assert printed == json.loads(json.dumps(guide.ask(example.photo, example.question).to_dict()))
    return guide
