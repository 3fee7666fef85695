"""The thread's floating-point mode changes no bits, but tensors follow PyTorch's flushing."""

import contextlib
import ctypes
import platform
import sys

import numpy as np
import pytest
import torch
from reference import assert_same_bits, normal

import tilemul.torch

# <fenv.h>'s FE_DOWNWARD, FE_UPWARD and FE_TOWARDZERO.
ROUNDINGS = [n << (10 if platform.machine() == "x86_64" else 22) for n in (1, 2, 3)]


@contextlib.contextmanager
def rounding(mode):
    library = ctypes.CDLL("libm.so.6" if sys.platform == "linux" else None)
    assert library.fesetround(mode) == 0
    try:
        yield
    finally:
        library.fesetround(0)


@contextlib.contextmanager
def flushing():
    assert torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@pytest.mark.parametrize("mode", ROUNDINGS)
@pytest.mark.parametrize("kind", ["arrays", "tensors", "compiled"])
def test_numbers_are_rounded_to_nearest(mode, kind):
    a = normal((8, 8)) if kind == "arrays" else torch.from_numpy(normal((8, 8)))

    def product(a):
        return tilemul.matmul(a, a, alpha=0.3, beta=0.7, bias=0.1)

    call = (
        torch.compile(product, fullgraph=True, backend="aot_eager")
        if kind == "compiled"
        else product
    )
    expected = np.asarray(call(a))
    with rounding(mode):
        actual = call(a)
    assert_same_bits(np.asarray(actual), expected)


def test_arrays_flush_only_when_the_call_asks():
    tiny, ones = np.full((256, 256), 2.0**-140, np.float32), np.ones((256, 256), np.float32)
    alpha = 2.0**-140
    with flushing():
        results = tilemul.matmul(tiny, ones), tilemul.matmul(ones, ones, alpha=alpha)
    assert (np.stack(results) == 2.0**-132).all()
    assert not tilemul.matmul(tiny, ones, flush_subnormals=True).any()
    index = np.zeros(256, np.int32)
    assert not tilemul.gather_matmul(tiny, ones[None], index, flush_subnormals=True).any()


@torch.no_grad()
def test_tensors_follow_pytorch_on_every_thread():
    x, layer = torch.full((256, 256), 2.0**20), torch.nn.Linear(256, 256, bias=False)
    weight = layer.weight.fill_(2.0**-140).clone()
    tilemul.torch.convert(layer)
    compiled = torch.compile(
        lambda x: tilemul.matmul(x, weight), fullgraph=True, backend="aot_eager"
    )
    for call in (layer, compiled, lambda x: tilemul.matmul(x, weight)):
        assert call(x).unique().tolist() == [2.0**-112]
        with flushing():
            y = call(x)
        assert not y.any()
    asked = torch.compile(tilemul.matmul, fullgraph=True, backend="aot_eager")
    assert not asked(x, weight, flush_subnormals=True).any()
