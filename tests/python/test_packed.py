import copy
import gc
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from reference import BF16, FLOATS, assert_same_bits, dequantized, integers, normal, op, wide

import tilemul

FLAGS = [(False, False), (True, False), (False, True), (True, True)]
COPIES = [lambda p: p, copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))]


@pytest.mark.parametrize("duplicate", COPIES, ids=["itself", "deepcopy", "pickle"])
@pytest.mark.parametrize(("trans_b", "trans_batch_b"), FLAGS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_every_bit_comes_back(dtype, trans_b, trans_batch_b, duplicate):
    bits = np.random.default_rng(0).integers(256, size=(3, 5, 37 * np.dtype(dtype).itemsize))
    b = bits.astype(np.uint8).view(dtype)  # NaN payloads among them
    packed = duplicate(tilemul.pack(b, trans_b=trans_b, trans_batch_b=trans_batch_b))
    assert packed.shape == op(b, trans_b, trans_batch_b).shape
    assert_same_bits(packed.unpack(), b)


@pytest.mark.parametrize("duplicate", COPIES, ids=["itself", "deepcopy", "pickle"])
def test_tensors_and_mxfp4_come_back_as_they_were(duplicate):
    b = torch.from_numpy(normal((2, 17, 64))).bfloat16()
    assert torch.equal(duplicate(tilemul.pack(b)).unpack(), b)
    weights = tilemul.mxfp4.quantize(b)
    restored = duplicate(tilemul.pack(weights.to_layout("gguf"), trans_b=True)).unpack()
    assert torch.equal(restored.data, weights.data)
    assert torch.equal(restored.scales, weights.scales)


def test_size():
    b = normal((512, 1024), BF16)
    assert tilemul.pack(b).nbytes == b.nbytes
    assert tilemul.pack(tilemul.mxfp4.quantize(b), trans_b=True).nbytes == b.size * 17 // 32


def test_parts_outlive_the_whole_and_the_source():
    b = integers((3, 20, 33))
    a = integers((4, 33))
    expected = wide(a) @ op(wide(b), True)
    whole = tilemul.pack(b, trans_b=True)
    parts = [*whole, whole[-1]]
    with pytest.raises(IndexError, match="index 3 is out of range"):
        whole[3]
    with pytest.raises(ValueError, match="no batch axis"):
        parts[0][0]
    assert_same_bits(parts[1].unpack(), b[1])
    b[...] = 0
    del whole
    gc.collect()
    np.testing.assert_array_equal([tilemul.matmul(a, p) for p in parts], expected[[0, 1, 2, 2]])


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (0, 2, 3), (7,)])
def test_empty_and_rank_one(shape):
    b = integers(shape, BF16)
    assert_same_bits(pickle.loads(pickle.dumps(tilemul.pack(b))).unpack(), b)


def test_misuse():
    packed = tilemul.pack(integers((4, 4)))
    with pytest.raises(ValueError, match="when packing"):
        tilemul.matmul(integers((4, 4)), packed, trans_b=True)
    with pytest.raises(ValueError, match="already packed"):
        tilemul.pack(packed)
    with pytest.raises(TypeError, match=r"a is a .*Packed"):
        tilemul.matmul(packed, packed)


def test_format_1_still_loads():
    """The sample must never be written again."""
    stored = pickle.loads((Path(__file__).parent / "data" / "format-1.pickle").read_bytes())
    values = np.arange(2 * 3 * 32).reshape(2, 3, 32) % 7 - 3
    for dtype in FLOATS:
        packed = stored[np.dtype(dtype).name]
        assert packed.shape == (2, 32, 3)
        assert_same_bits(packed.unpack(), values.astype(dtype))
    for blocks in (stored["mxfp4"].unpack(), stored["tensor"]):
        np.testing.assert_array_equal(dequantized(blocks.data, blocks.scales), values)
    for name in ("linear", "linear-mxfp4"):
        assert stored[name](torch.eye(32)).T.tolist() == values[0].tolist()


@pytest.mark.parametrize("quantized", [False, True])
def test_a_damaged_field_is_named(quantized):
    b = normal((2, 32))
    packed = tilemul.pack(tilemul.mxfp4.quantize(b) if quantized else b, trans_b=True)
    load, (version, state) = packed.__reduce__()
    damage = {
        "dtype": ["int16", "float16", ["float32"]],
        "shape": [(2, 64), (2, 33), (-2, -32), (), (2.0, 32), "2x32"],
        "trans_b": [1, "yes", *[False] * quantized],
        "trans_batch_b": [True],
        "torch": ["no"],
        "parts": [[], state["parts"][0], [state["parts"][0][:-1]], [*state["parts"], b""], ["x"]],
    }
    for field, values in damage.items():
        lacking = {key: value for key, value in state.items() if key != field}
        for broken in (lacking, *({**state, field: value} for value in [None, *values])):
            with pytest.raises(ValueError, match=f"damaged.*'{field}'"):
                load(version, broken)
    with pytest.raises(ValueError, match="'beside'"):
        load(version, {**state, "beside": 7})


def test_a_later_format_is_refused():
    load, (_, state) = tilemul.pack(integers((2, 2))).__reduce__()
    with pytest.raises(ValueError, match="format 3"):
        load(3, state)
