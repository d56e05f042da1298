"""The int8 product and the bfloat16 attention against float64, on shapes that fill no tile evenly."""

import os
import platform
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from knowsight.ops import attention, int8

sizes = st.integers(1, 140)


def product_error(rows, inputs, outputs, gelu, added):
    torch.manual_seed(rows)
    weight, bias, x = torch.randn(outputs, inputs) / inputs**0.5, torch.randn(outputs), torch.randn(1, rows, inputs)
    residual = torch.randn(1, rows, outputs) if added else None
    ours = int8.Linear(*int8.convert(weight), outputs, bias, gelu)(x, residual)
    expected = F.linear(x.double(), weight.double(), bias.double())
    expected = (F.gelu(expected) if gelu else expected) + (residual if added else 0)
    assert ours.shape == expected.shape
    return (ours - expected).abs().max().item()


@given(sizes, st.sampled_from([64, 192, 4096]), sizes, st.booleans(), st.booleans())
def test_the_product_equals_float64(rows, inputs, outputs, gelu, added):
    assert product_error(rows, inputs, outputs, gelu, added) < 0.11


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 instruction sets")
@pytest.mark.parametrize("features", ["+avx2", ""])
def test_the_product_on_processors_without_vnni(features):
    code = f"import runpy; print(runpy.run_path({__file__!r})['product_error'](13, 128, 70, True, True))"
    older = {**os.environ, "NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    done = subprocess.run([sys.executable, "-c", code], env=older, capture_output=True, text=True, check=True)
    assert float(done.stdout) < 0.11


def test_gelu_holds_far_from_zero():
    bias = torch.tensor([-1e4, -30.0, -8.5, 0.0, 9.0, 1e4])
    ours = int8.Linear(*int8.convert(torch.zeros(6, 64)), 6, bias, True)(torch.zeros(1, 64))
    torch.testing.assert_close(ours[0], F.gelu(bias), atol=1e-5, rtol=1e-5)


@pytest.mark.skipif(not attention.HAS_PAIRS, reason="needs AVX-512 bfloat16")
@given(st.integers(1, 2), sizes, sizes, st.sampled_from([(1, 1), (3, 3), (6, 2)]), st.booleans())
def test_attention_equals_float64(batch, count, length, heads, masked):
    torch.manual_seed(length)
    query, (key, value) = torch.randn(batch, count, heads[0], 64), torch.randn(batch, length, 2, heads[1], 64).unbind(2)
    mask = (torch.rand(count, length) < 0.5).index_fill_(1, torch.tensor([length // 2]), True) if masked else None
    parts = (part.double().transpose(1, 2) for part in (query, key, value))
    expected = F.scaled_dot_product_attention(*parts, mask, enable_gqa=True).transpose(1, 2).flatten(2)
    torch.testing.assert_close(attention.attend(query, key, value, mask).double(), expected, atol=0.03, rtol=0)


def test_the_kernels_keep_the_number_of_threads():
    code = "import torch; import knowsight.ops.int8; print(torch.get_num_threads())"
    done = subprocess.run([sys.executable, "-c", code], env={**os.environ, "OMP_NUM_THREADS": "1"}, capture_output=True)
    assert done.stdout.strip() == b"1"
