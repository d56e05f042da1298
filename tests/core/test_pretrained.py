"""Our inference code against transformers, on tiny random checkpoints."""

import math

import pytest
import tiny
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from knowsight.errors import ModelError
from knowsight.perception.photos import Photo
from knowsight.perception.scene import Scene
from knowsight.pretrained import blip, layers
from knowsight.pretrained.hub import Checkpoint
from knowsight.pretrained.minilm import TextEncoder
from knowsight.pretrained.siglip import Siglip
from knowsight.pretrained.smolvlm import INSTRUCTION, SmolVlm
from knowsight.pretrained.tree import AnswerTree
from knowsight.pretrained.weights import Weights

ANSWERS = ["cat", "car", "a big cat", "7"]


@pytest.fixture(params=["float32", "bfloat16", "int8"])
def tolerance(request, monkeypatch, empty_cache):
    if request.param == "int8" and torch.cuda.is_available():
        pytest.skip("int8 is for CPUs")
    monkeypatch.setenv("KNOWSIGHT_PRECISION", request.param)
    with torch.no_grad():
        yield 1e-3 if request.param == "float32" else 0.03


@pytest.fixture
def photo(example_photos):
    return Photo(example_photos / "cat.jpg")


def squares(photo, mean=(0.5,) * 3, deviation=(0.5,) * 3):
    return layers.pixels([photo.image], 32, mean, deviation).permute(0, 3, 1, 2)


def log_chance(logits, tokens, ends):
    """Of `tokens` and then an end, given the logits from the one before the first token."""
    rows = logits[-len(tokens) - 1 :].log_softmax(-1)
    return (rows[range(len(tokens)), list(tokens)].sum() + rows[-1, ends].logsumexp(0)).item()


def test_text_encoder_equals_bert(tmp_path):
    encoder = TextEncoder(tiny.text_encoder(tmp_path))
    oracle = transformers.BertModel.from_pretrained(tmp_path)
    texts = ["what is it", "why", "who is he?", "how", "and where does it go from here, and why?"]
    for text, states in zip(texts, encoder.states(texts), strict=True):
        expected = oracle(torch.tensor([encoder.tokenizer.encode(text).ids])).last_hidden_state[0]
        torch.testing.assert_close(states, expected, atol=1e-4, rtol=0)


def test_an_adapter_equals_changed_weights(tmp_path, empty_cache):
    name = tiny.text_encoder(tmp_path / "bert")
    oracle, low = transformers.BertModel.from_pretrained(name), {}
    for at, layer in oracle.encoder.named_modules(prefix="encoder"):
        if isinstance(layer, torch.nn.Linear) and "attention" in at:
            up, down = torch.randn(layer.out_features, 2) / 4, torch.randn(2, layer.in_features) / 4
            layer.weight.data += up @ down
            low |= {f"{at}.up": up, f"{at}.down": down}
    save_file(low, tmp_path / "adapter.safetensors")
    adapted, plain = TextEncoder(name, tmp_path / "adapter.safetensors"), TextEncoder(name)
    expected = oracle(torch.tensor([plain.tokenizer.encode("what is it").ids])).last_hidden_state[0]
    torch.testing.assert_close(adapted.states(["what is it"])[0], expected, atol=1e-4, rtol=0)
    assert (plain.states(["what is it"])[0] - expected).abs().max() > 0.01
    assert adapted.key != plain.key


def test_long_text_is_not_cut_and_special_tokens_stay_text(tmp_path):
    encoder = TextEncoder(tiny.text_encoder(tmp_path))
    assert len(encoder.states(["a " * 200])[0]) == 202
    assert encoder.tokenizer.encode("a [SEP] b").ids.count(encoder.tokenizer.token_to_id("[SEP]")) == 1


def test_blip_equals_transformers(tmp_path, photo, tolerance):
    ours = blip.Blip(tiny.blip(tmp_path / "blip"))
    oracle = transformers.BlipForQuestionAnswering.from_pretrained(tmp_path / "blip")
    scene = Scene(photo)
    seen = oracle.vision_model(squares(photo, blip._MEAN, blip._DEVIATION))[0]
    for question in ("what is it?", "and who owns it?"):
        asked = oracle.text_encoder(torch.tensor([ours.tokenizer.encode(question).ids]), encoder_hidden_states=seen)[0]
        spelt = [ours.spell(answer) for answer in ANSWERS]
        inputs = (torch.tensor([[ours.begin, *tokens]]) for tokens in spelt)
        logits = (oracle.text_decoder(ids, encoder_hidden_states=asked).logits[0] for ids in inputs)
        expected = [log_chance(rows, tokens, [ours.end]) for rows, tokens in zip(logits, spelt, strict=True)]
        assert ours.read(scene, question, 32).score(spelt) == pytest.approx(expected, rel=tolerance)


def test_smolvlm_equals_transformers(tmp_path, photo, tolerance):
    ours = SmolVlm(tiny.smolvlm(tmp_path / "smol"))
    oracle = transformers.Idefics3ForConditionalGeneration.from_pretrained(tmp_path / "smol")
    tokenizer, scene = tiny.word_piece_tokenizer(extra=tiny.SMOLVLM_TOKENS), Scene(photo)
    ends = [tokenizer.token_to_id(token) for token in (".", "<end_of_utterance>")]
    for question in ("what is it?", "and who owns it?"):  # the second reuses the photo's keys and values
        image = f"<fake_token_around_image><global-img>{'<image>' * 4}<fake_token_around_image>"
        text = f"<|im_start|>User:{image}{question}{INSTRUCTION}<end_of_utterance>\nAssistant:"
        prompt = tokenizer.encode(text, add_special_tokens=False).ids
        spelt = [ours.spell(answer) for answer in ANSWERS]
        logits = (oracle(torch.tensor([[*prompt, *t]]), pixel_values=squares(photo)[None]).logits[0] for t in spelt)
        expected = [log_chance(rows, tokens, ends) for rows, tokens in zip(logits, spelt, strict=True)]
        assert ours.read(scene, question, 32).score(spelt) == pytest.approx(expected, rel=tolerance)


def test_siglip_equals_transformers(tmp_path, photo, tolerance):
    ours = Siglip(tiny.siglip(tmp_path / "siglip"))
    oracle = transformers.SiglipModel.from_pretrained(tmp_path / "siglip")
    tokens = torch.tensor([encoding.ids for encoding in ours._text.tokenizer.encode_batch(ANSWERS)])
    expected = oracle(tokens, squares(photo))
    image, texts = ours.embed_images([photo.image]), ours.embed_texts(ANSWERS)
    assert (image - expected.image_embeds).norm() < 4 * tolerance
    assert (texts - expected.text_embeds).norm(dim=1).max() < 4 * tolerance
    torch.testing.assert_close(ours.logits(expected.image_embeds, expected.text_embeds), expected.logits_per_image)


def test_int8_survives_outlier_channels_and_is_cached(tmp_path, empty_cache):
    torch.manual_seed(0)
    weight, x = torch.randn(96, 256), torch.randn(5, 256)
    x[:, 3] *= 200
    weight[:, 3] /= 200
    save_file({"map.weight": weight}, tmp_path / "model.safetensors")
    outputs = []
    for _ in range(2):
        with Weights(Checkpoint(str(tmp_path)), "all", "int8") as weights:
            outputs.append(weights.linear("map")(x))
    gain = 127 / x.abs().amax(1, keepdim=True)
    unrotated = ((x * gain).round() / gain) @ weight.T
    assert (outputs[0] - x @ weight.T).norm() < (unrotated - x @ weight.T).norm() / 3
    assert torch.equal(*outputs)
    [cached] = (empty_cache / "weights").iterdir()
    assert int.from_bytes(cached.read_bytes()[:8], "little") % 64 == 56  # the tensors start on a cache line


def test_resized_grid_equals_bicubic_interpolation():
    table = torch.randn(36, 5, generator=torch.Generator().manual_seed(0))
    for side in (4, 9):
        expected = torch.nn.functional.interpolate(table.T.reshape(1, 5, 6, 6), (side, side), mode="bicubic")
        torch.testing.assert_close(layers.resize_grid(table, side), expected[0].flatten(1).T)


def history_decoder():
    """Logits that are a hash of exactly the tokens and positions that each token may attend to."""
    seen = []

    def logits(history):
        return 2 * torch.randn(5, generator=torch.Generator().manual_seed(hash(tuple(history)) % 2**31))

    def extend(tokens, positions, mask, wanted):
        seen.extend(zip(positions.tolist(), tokens.tolist(), strict=True))
        return torch.stack([logits([seen[at] for at in row.nonzero().flatten()]) for row in mask[-wanted:]])

    def exact(answer):
        history = list(enumerate([3, 4, *answer]))
        return log_chance(torch.stack([logits(history[:n]) for n in range(2, len(history) + 1)]), answer, [0])

    return extend, exact


@given(st.lists(st.lists(st.lists(st.integers(1, 4), min_size=1, max_size=4).map(tuple), max_size=4), max_size=3))
def test_tree_scores_equal_one_answer_at_a_time(calls):
    extend, exact = history_decoder()
    tree = AnswerTree(extend, [3, 4], [0])
    for answers in calls:
        assert tree.score(answers) == pytest.approx(list(map(exact, answers)), abs=1e-4)


def test_tree_search_finds_the_likeliest_answer():
    extend, exact = history_decoder()
    short = [(a,) for a in range(1, 5)]
    every = short + [(*x, *y) for x in short for y in short]
    found = AnswerTree(extend, [3, 4], [0]).search(4, 0.5, 6)
    assert exact(found[0]) >= max(map(exact, every)) - 1e-4 > -math.inf


def test_a_model_that_cannot_be_downloaded_gets_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match=r"^cannot download the model Salesforce/blip-vqa-base[^\n]+$"):
        Checkpoint(blip.BLIP).config()
