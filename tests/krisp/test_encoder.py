import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import BertModel

from knowsight.models.krisp.encoder import Embeddings, Layers
from knowsight.ops.linear import linear
from knowsight.pretrained.hub import Checkpoint


@pytest.mark.parametrize("published_names", [False, True])
def test_packed_layers_equal_transformers(zoo, tmp_path, published_names):
    """bert-base-uncased has a prefix on its names, and calls a norm's parameters gamma and beta."""
    bert = BertModel.from_pretrained(zoo.encoder).eval()
    for parameter in bert.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    bert.save_pretrained(tmp_path)
    if published_names:
        renamed = {
            "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): value.clone()
            for name, value in load_file(tmp_path / "model.safetensors").items()
        }
        save_file(renamed, tmp_path / "model.safetensors")
    checkpoint = Checkpoint(str(tmp_path))
    embeddings, layers = Embeddings(checkpoint.config()), Layers(checkpoint.config(), range(2), "gelu", 0)
    embeddings.load(checkpoint)
    layers.load(checkpoint)
    texts = [torch.randint(50, (length,)) for length in (3, 11, 7)]
    expected = torch.cat([bert(text[None]).last_hidden_state[0] for text in texts])
    torch.testing.assert_close(layers(embeddings(texts), [3, 11, 7]), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("inputs", "outputs"), [(100, 300), (300, 100)])
def test_the_fast_linear_map_equals_pytorch_s(inputs, outputs):
    given = [torch.randn(*shape, requires_grad=True) for shape in ((90, inputs), (inputs, outputs), (outputs,))]
    (x, weight, bias), probe = given, torch.randn(90, outputs)
    ours, theirs = linear(x, weight.T, bias), x @ weight + bias
    torch.testing.assert_close(
        (ours, *torch.autograd.grad(ours, given, probe)),
        (theirs, *torch.autograd.grad(theirs, given, probe)),
        atol=1e-3,
        rtol=1e-4,
    )
