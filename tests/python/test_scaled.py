"""Weights with their scales in arrays of their own, against torchao and ONNX Runtime.

test_other_checkpoints.py holds them against what compressed-tensors and others have written.
"""

import copy
import pickle

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from reference import BF16, E2M1, assert_same_bits, normal, wide
from test_quantized import assert_within, both_forms, magnitudes, rounded_to_int8

import tilemul
from tilemul import quantized

E4M3 = ml_dtypes.float8_e4m3fn
N, K = 37, 384


def random_codes(*shape, below=256, seed=0):
    return np.random.default_rng(seed).integers(below, size=shape, dtype=np.uint8)


def two_to_a_byte(codes):
    return codes[..., ::2] | codes[..., 1::2] << 4


def spread(side, rows, group):
    """To one for each weight."""
    return wide(side).repeat(rows, -2).repeat(group, -1)[..., :N, :K]


def assert_is(weights, values, modes=("none", "int8")):
    """Whether it has these values, however it is read."""
    np.testing.assert_array_equal(weights.dequantize(), values.astype(np.float32))
    for b, flags in both_forms(weights):
        for rows in (1, 3, 20):
            a = normal((rows, values.shape[-1]))
            for mode in modes:
                used = rounded_to_int8(a) if mode == "int8" else a
                y = tilemul.matmul(a, b, quantize_a=mode, **flags)
                assert_within(y, wide(used) @ wide(values).mT, 2**-21 * magnitudes(a, values))


def integer_weights(bits=4, group=64, zeros=np.uint8, scales=np.float16, batch=()):
    codes = random_codes(*batch, N, K, below=1 << bits)
    sides = (*batch, N, -(-K // (group or K)))
    factors = normal(sides, scales)
    points = zeros and random_codes(*sides, below=1 << bits, seed=1).astype(zeros)
    data = two_to_a_byte(codes) if bits == 4 else codes
    weights = quantized.from_integers(data, factors, points, bits=bits, group=group)
    offsets = spread(points, 1, group or K) if zeros else 1 << (bits - 1)
    return weights, (wide(codes) - offsets) * spread(factors, 1, group or K)


def fp8_weights(block=(16, 128)):
    data = (normal((N, K)) * 30).astype(E4M3)
    scales = normal((-(-N // block[0]), -(-K // block[1])))
    return quantized.from_fp8(data, scales, block=block), wide(data) * spread(scales, *block)


def nvfp4_weights():
    codes, scales = random_codes(N, K, below=16), np.abs(normal((N, K // 16)) * 9).astype(E4M3)
    weights = quantized.from_nvfp4(two_to_a_byte(codes), scales, 0.25)
    return weights, E2M1[codes] * spread(scales, 1, 16) * 0.25


every_kind = pytest.mark.parametrize("make", [integer_weights, fp8_weights, nvfp4_weights])


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("group", [16, 32, 48, 128, 256, None])
@pytest.mark.parametrize("zeros", [None, np.uint8, np.float32])
def test_integers(bits, group, zeros):
    weights, values = integer_weights(bits, group, zeros)
    assert (weights.format, weights.shape, weights.block) == (f"int{bits}", (N, K), (1, group or K))
    assert_is(weights, values)


@pytest.mark.parametrize("scales", [np.float32, BF16])
def test_batches_and_other_scales(scales):
    assert_is(*integer_weights(scales=scales, batch=(2,)))


@pytest.mark.parametrize("block", [(1, 16), (16, 128), (128, 256)])
def test_fp8_in_blocks(block):
    assert_is(*fp8_weights(block), modes=["none"])


@pytest.mark.parametrize("scales", [0.5, normal((1,)), normal((N,)), normal((N, 1), BF16)])
def test_fp8_with_one_scale_or_one_a_row(scales):
    data = (normal((N, K)) * 30).astype(E4M3)
    values = wide(data) * wide(scales).reshape(-1, 1)
    assert_is(quantized.from_fp8(data, scales), values, modes=["none"])


def test_every_fp8_code_is_pytorchs():
    data = torch.arange(256, dtype=torch.uint8).view(8, 32).view(torch.float8_e4m3fn)
    values = quantized.from_fp8(data, 1.0).dequantize()
    torch.testing.assert_close(values, data.float(), rtol=0, atol=0, equal_nan=True)


def test_nvfp4():
    assert_is(*nvfp4_weights())


def test_nvfp4_is_torchaos():
    from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale

    floats = torch.from_numpy(normal((N, K)))
    factor = per_tensor_amax_to_scale(floats.abs().max())
    theirs = NVFP4Tensor.to_nvfp4(floats, per_tensor_scale=factor)
    ours = quantized.from_nvfp4(theirs.qdata, theirs.scale, theirs.per_tensor_scale)
    torch.testing.assert_close(ours.dequantize(), theirs.dequantize(), rtol=2**-22, atol=0)


@pytest.mark.parametrize("bits", [4, 8])
def test_integers_are_torchaos(bits):
    from torchao.quantization import quant_primitives as ao

    floats, block = torch.from_numpy(normal((N, K))), (1, 64)
    bounds = {"quant_min": 0, "quant_max": (1 << bits) - 1}
    scales, zeros = ao.choose_qparams_affine(
        floats, ao.MappingType.ASYMMETRIC, block, torch.uint8, **bounds
    )
    codes = ao.quantize_affine(floats, block, scales, zeros, torch.uint8, **bounds)
    theirs = ao.dequantize_affine(codes, block, scales, zeros, torch.uint8, **bounds)
    data = two_to_a_byte(codes) if bits == 4 else codes
    ours = quantized.from_integers(data, scales, zeros.byte(), bits=bits, group=64)
    torch.testing.assert_close(ours.dequantize(), theirs, rtol=0, atol=0)


def matmul_n_bits(a, arrays, **attributes):
    names = ["a", *arrays]
    node = onnx.helper.make_node("MatMulNBits", names, ["y"], domain="com.microsoft", **attributes)
    ends = ([onnx.helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, None)] for x in "ay")
    constants = [onnx.numpy_helper.from_array(x, name) for name, x in arrays.items()]
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], "layer", *ends, constants),
        opset_imports=[onnx.helper.make_opsetid(*x) for x in (("", 21), ("com.microsoft", 1))],
        ir_version=10,
    )
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"a": a})[0]


@pytest.mark.parametrize(
    ("bits", "group", "zeros", "mode"),
    [
        (4, 16, None, "none"),
        (4, 64, np.uint8, "none"),
        (4, 128, np.float32, "none"),
        (8, 64, np.uint8, "none"),
        (4, 32, np.uint8, "int8"),  # it rounds A in groups as long as the weights', and so as we do
    ],
)
def test_products_are_onnx_runtimes(bits, group, zeros, mode):
    weights, values = integer_weights(bits, group, zeros, np.float32)
    arrays = {"b": weights.data.reshape(N, K // group, -1), "scales": weights.scales}
    if zeros:
        are_packed = bits == 4 and zeros is np.uint8
        arrays["zeros"] = two_to_a_byte(weights.zeros) if are_packed else weights.zeros
    a = normal((5, K))
    level = 4 if mode == "int8" else 1
    theirs = matmul_n_bits(a, arrays, K=K, N=N, bits=bits, block_size=group, accuracy_level=level)
    ours = tilemul.matmul(a, weights, trans_b=True, quantize_a=mode)
    assert_within(ours, theirs, 2**-20 * magnitudes(a, values))


@every_kind
def test_copies_and_pickles(make):
    weights, values = make()
    packed = tilemul.pack(weights, trans_b=True)
    a = normal((2, K))
    for duplicate in (copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))):
        assert_same_bits(duplicate(weights).dequantize(), weights.dequantize())
        assert_same_bits(tilemul.matmul(a, duplicate(packed)), tilemul.matmul(a, packed))
    np.testing.assert_array_equal(packed.unpack().dequantize(), values.astype(np.float32))


def test_experts():
    weights, values = integer_weights(batch=(3,))
    a, index = normal((7, K)), np.array([2, 0, 0, 1, 2, 2, 0])
    expected = (wide(a)[:, None] @ values[index].mT)[:, 0]
    for b, flags in both_forms(weights):
        y = tilemul.gather_matmul(a, b, index, **flags)
        assert_within(y, expected, 2**-21 * magnitudes(a, values).max(0))


def test_under_torch_compile():
    weights, _ = integer_weights()
    arrays = [torch.from_numpy(x) for x in (weights.data, weights.scales, weights.zeros)]

    def layer(a, *arrays):
        return tilemul.matmul(a, quantized.from_integers(*arrays, bits=4, group=64), trans_b=True)

    a = torch.from_numpy(normal((3, K)))
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(a, *arrays), layer(a, *arrays))


CODES, SCALES = random_codes(4, 32), normal((4, 2))


@pytest.mark.parametrize(
    ("arrays", "options", "error", "message"),
    [
        ((CODES, SCALES), {"bits": 3}, ValueError, "bits is 3, but must be 4 or 8"),
        ((CODES, SCALES), {"group": 24}, ValueError, "a multiple of 16 along K"),
        ((CODES, SCALES), {"group": 0}, ValueError, "group is 0, but must be positive"),
        ((CODES, SCALES), {"group": 32.0}, TypeError, "must be an integer"),
        ((CODES, SCALES), {"group": 16}, ValueError, r"scales must be \[4, 4\], but is \[4, 2\]"),
        ((CODES[:, :24], SCALES), {}, ValueError, "K to be a multiple of 32"),
        ((CODES, CODES[:, :2]), {}, TypeError, "scales is uint8, but must be float32"),
        ((CODES, SCALES, CODES[:, :1]), {}, ValueError, r"zeros must be \[4, 2\]"),
        ((CODES.astype(np.float32), SCALES), {}, TypeError, "uint8"),
    ],
)
def test_integers_that_do_not_fit(arrays, options, error, message):
    with pytest.raises(error, match=message):
        quantized.from_integers(*arrays, **{"bits": 4, "group": 32} | options)


def test_fp8_that_does_not_fit():
    with pytest.raises(TypeError, match="float8_e5m2, but must be float8_e4m3fn"):
        quantized.from_fp8(CODES.view(ml_dtypes.float8_e5m2), 1.0)
    with pytest.raises(ValueError, match=r"scales must be \[4, 1\], but is \[4, 2\]"):
        quantized.from_fp8(CODES, SCALES)
    with pytest.raises(ValueError, match="fp8"):
        tilemul.matmul(
            normal((1, 32)), quantized.from_fp8(CODES, 1.0), trans_b=True, quantize_a="int8"
        )
