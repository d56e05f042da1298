import numpy as np
import torch
from PIL import Image

from knowsight.pretrained import dinov2, layers


def test_dinov2_matches_transformers(tmp_path, empty_cache):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(
        hidden_size=64, num_hidden_layers=2, num_attention_heads=2, image_size=70, layerscale_value=0.5
    )
    reference = Dinov2Model(config).eval()
    reference.save_pretrained(tmp_path / "tiny")
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (50, 80, 3), np.uint8))
    pixels = layers.pixels([image], dinov2.SIDE, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)).permute(0, 3, 1, 2)
    expected = reference(pixels).last_hidden_state[0].detach()
    torch.testing.assert_close(dinov2.Dinov2(str(tmp_path / "tiny")).states(image), expected, atol=0.06, rtol=0)
