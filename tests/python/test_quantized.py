"""Every format of quantised weights, against the gguf package and llama.cpp's quantisers."""

import copy
import ctypes
import functools
import pickle
import sys
from pathlib import Path

import array_api_strict
import gguf
import numpy as np
import pytest
import torch
from reference import ACTIVATIONS, BF16, assert_same_bits, normal, wide

import tilemul
from tilemul import mxfp4, quantized
from tilemul._formats import FORMATS

# Where a block's f16 scales lie. MXFP4 has one byte at 0 instead.
HALVES = {
    "mxfp4": [], "q8_0": [0], "q4_0": [0], "q4_1": [0, 2], "q5_0": [0], "q5_1": [0, 2],
    "q2_k": [80, 82], "q3_k": [108], "q4_k": [0, 2], "q5_k": [0, 2], "q6_k": [208], "iq4_nl": [0],
    "iq4_xs": [0],
}  # fmt: skip
FINITE_SCALES = [1, -1, 0, -0.0, 2**-24, -(2**-15), 65504]
SPECIAL_SCALES = [np.inf, -np.inf, np.nan]
FILLS = [0xFF, 0x80, 0x7F, 0]
K = 512

every_format = pytest.mark.parametrize("name", HALVES)
every_gguf_quantiser = pytest.mark.parametrize("name", ["q8_0", "q4_0", "q4_k"])


def type_of(name):
    return gguf.GGMLQuantizationType[name.upper()]


def random_bytes(name, *shape):
    """For weights of this shape."""
    block, size = gguf.GGML_QUANT_SIZES[type_of(name)]
    extents = (*shape[:-1], shape[-1] // block * size)
    return np.random.default_rng(0).integers(256, size=extents, dtype=np.uint8)


def each_block(name, blocks):
    return blocks.reshape(-1, gguf.GGML_QUANT_SIZES[type_of(name)][1])


def with_scales(name, blocks, scales, halves=None):
    """MXFP4 takes the nearest thing that it has: a power of two, or NaN."""
    result = blocks.copy()
    rows = each_block(name, result)
    scales = np.resize(np.float16(scales), (len(rows), 1))
    for offset in halves or HALVES[name]:
        rows[:, offset : offset + 2] = scales.view(np.uint8)
    if name == "mxfp4":
        rows[:, :1] = np.where(np.isfinite(scales), 126 + np.frexp(scales)[1], 255)
    return result


def tame_bytes(name, *shape):
    blocks = random_bytes(name, *shape)
    for offset in HALVES[name] or [0]:
        blocks = with_scales(name, blocks, normal(997, seed=offset) / 64, HALVES[name] and [offset])
    return blocks


def theirs(name, blocks):
    with np.errstate(all="ignore"):
        values = gguf.dequantize(blocks, type_of(name))
    if name == "mxfp4":
        # We follow the OCP specification, which has NaN and a negative zero. GGUF has neither.
        rows, groups = each_block(name, blocks), values.reshape(-1, 32)
        groups[np.concatenate([rows[:, 1:] & 15, rows[:, 1:] >> 4], 1) == 8] = -0.0
        groups[rows[:, 0] == 255] = np.nan
    return values


def assert_same_values(actual, expected):
    """Bit for bit, but any NaN is as good as another."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    bits = [np.where(np.isnan(x), np.float32("nan"), x).view(np.uint32) for x in (actual, expected)]
    np.testing.assert_array_equal(*bits)


def rounded_to_int8(a):
    groups = a.reshape(-1, 32)
    scales = np.abs(groups).max(1, keepdims=True) / np.float32(127)
    return (np.rint(groups / scales) * wide(scales)).reshape(a.shape)


def magnitudes(a, w):
    """What a product's rounding errors scale with. A weight's scale and offset may cancel, so each
    counts as the largest in its row."""
    return np.abs(wide(a)).sum(-1, keepdims=True) * np.abs(wide(w)).max(-1)[..., None, :]


def assert_within(actual, expected, bound):
    assert actual.shape == expected.shape
    np.testing.assert_array_less(np.abs(actual - expected), bound + 1e-30)


def both_forms(weights):
    """Each as b, with the flags that it needs."""
    return [(weights, {"trans_b": True}), (tilemul.pack(weights, trans_b=True), {})]


def assert_products(name, blocks, a, tolerance=2**-21):
    w = theirs(name, blocks)
    for b, flags in both_forms(quantized.from_gguf(blocks, name)):
        for mode, used in (("none", a), ("int8", rounded_to_int8(a))):
            y = tilemul.matmul(a, b, quantize_a=mode, **flags)
            assert_within(y, wide(used) @ wide(w).mT, tolerance * magnitudes(a, w))


def test_the_tests_know_every_format():
    assert set(HALVES) == {name for name, format in FORMATS.items() if not format.has_side_arrays}


@every_format
def test_dequantize_on_random_bytes(name):
    blocks = random_bytes(name, 2, 100, 2 * K)
    weights = quantized.from_gguf(blocks, name)
    assert (weights.format, weights.shape) == (name, (2, 100, 2 * K))
    assert weights.nbytes == blocks.size
    assert_same_values(weights.dequantize(), theirs(name, blocks))


@every_format
def test_dequantize_on_extremes(name):
    noise = random_bytes(name, 10, K)
    codes = [noise, *(np.full_like(noise, fill) for fill in FILLS)]
    cases = [*codes]
    for halves in (None, *([offset] for offset in HALVES[name])):
        cases += [with_scales(name, x, FINITE_SCALES + SPECIAL_SCALES, halves) for x in codes]
    blocks = np.concatenate(cases)
    assert_same_values(quantized.from_gguf(blocks, name).dequantize(), theirs(name, blocks))


@every_format
def test_dequantize_to_narrow_floats(name):
    blocks = tame_bytes(name, 3, K)
    for dtype in (np.float16, BF16):
        values = quantized.from_gguf(blocks, name).dequantize(dtype)
        assert_same_bits(values, theirs(name, blocks).astype(dtype))


@every_format
@pytest.mark.parametrize("rows", [1, 3, 20])
def test_products(name, rows):
    assert_products(name, tame_bytes(name, 37, K), normal((rows, K)))


@every_format
@pytest.mark.parametrize("rows", [1, 3, 20])
def test_extreme_codes_against_the_largest_activations(name, rows):
    """These would overflow a sum in 16 bits."""
    noise = random_bytes(name, 1, K)
    codes = [noise, *(np.full_like(noise, fill) for fill in FILLS)]
    blocks = np.concatenate([with_scales(name, x, s) for x in codes for s in FINITE_SCALES])
    for sign in (1, -1):
        # Equal terms all round the same way, so allow the worst case of a sum in f32.
        assert_products(name, blocks, np.full((rows, K), sign * 127, np.float32), K * 2**-24)


@every_format
@pytest.mark.parametrize("rows", [1, 3, 20])
def test_a_special_scale_spoils_its_own_column(name, rows):
    blocks, a = tame_bytes(name, 20, K), normal((rows, K))
    spoiled, columns = blocks.copy(), [1, 8, 19]
    for column, scale in zip(columns, SPECIAL_SCALES, strict=True):
        spoiled[column] = with_scales(name, blocks[column], scale)
    pairs = (both_forms(quantized.from_gguf(x, name)) for x in (blocks, spoiled))
    for (clean, flags), (b, _) in zip(*pairs, strict=True):
        for mode in ("none", "int8"):
            expected, y = (tilemul.matmul(a, x, quantize_a=mode, **flags) for x in (clean, b))
            assert not np.isfinite(y[:, columns]).any()
            assert np.isnan(y[:, columns[-1]]).all()
            assert_same_bits(np.delete(y, columns, 1), np.delete(expected, columns, 1))


@every_format
def test_auto_is_no_less_accurate_than_int8(name):
    blocks = tame_bytes(name, 64, K)
    for rows in (1, 100):
        a = normal((rows, K))
        exact = wide(a) @ wide(theirs(name, blocks)).T
        for b, flags in both_forms(quantized.from_gguf(blocks, name)):
            auto, int8 = (
                np.linalg.norm(tilemul.matmul(a, b, quantize_a=mode, **flags) - exact)
                for mode in ("auto", "int8")
            )
            assert auto <= 1.001 * int8


def test_auto_takes_float_weights():
    a, b = normal((40, 64)), normal((64, 48), seed=1)
    for dtype in (np.float32, np.float16):
        w = b.astype(dtype)
        assert_same_bits(tilemul.matmul(a, w, quantize_a="auto"), tilemul.matmul(a, w))
    w = b.astype(BF16)
    y = tilemul.matmul(a, w, quantize_a="auto")
    assert_within(y, wide(a) @ wide(w), 2**-8 * np.abs(wide(a)) @ np.abs(wide(w)))


@every_format
def test_batches_experts_and_the_epilogue(name):
    blocks = tame_bytes(name, 3, 38, 2 * K)
    blocks = blocks[:, ::2, blocks.shape[-1] // 2 :]  # so that no stride is a dense one
    w = wide(theirs(name, blocks.copy()))
    a, bias, index = normal((5, K)), normal((3, 19), seed=1), np.array([2, 0, 2, 2, 1])
    expected = ACTIVATIONS["silu"](0.5 * wide(a) @ w.mT + 2 * bias[:, None])
    bound = 2**-20 * (magnitudes(a, w) + np.abs(expected))
    options = {"alpha": 0.5, "beta": 2.0, "activation": "silu"}
    for b, flags in both_forms(quantized.from_gguf(blocks, name)):
        assert_within(tilemul.matmul(a, b, bias=bias[:, None], **options, **flags), expected, bound)
        y = tilemul.gather_matmul(a, b, index, bias=bias, **options, **flags)
        assert_within(y, expected[index, range(5)], bound[index, range(5)])


@every_format
@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_packing_copies_and_pickles_keep_every_bit(name, wrap):
    def blocks_of(weights):
        assert weights.format == name
        data = (weights.to_layout("gguf") if name == "mxfp4" else weights).data
        assert type(data) is type(wrap(blocks))
        return np.asarray(data)

    blocks = random_bytes(name, 3, 32, K)
    weights = quantized.from_gguf(wrap(blocks), name)
    packed = tilemul.pack(weights, trans_b=True)
    swapped = tilemul.pack(weights, trans_b=True, trans_batch_b=True)
    assert (packed.shape, packed.nbytes) == ((3, K, 32), weights.nbytes)
    assert repr(packed) == f"tilemul.Packed(shape=(3, {K}, 32), dtype={name})"
    for duplicate in (lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))):
        assert_same_bits(blocks_of(duplicate(weights)), blocks)
        assert_same_bits(blocks_of(duplicate(packed).unpack()), blocks)
        assert_same_bits(blocks_of(duplicate(swapped).unpack()), blocks)
        assert_same_bits(blocks_of(duplicate(packed[1]).unpack()), blocks[1])


def test_only_ggufs_formats_need_the_second_version_of_pickles():
    def reduced(b):
        return tilemul.pack(b, trans_b=True).__reduce__()

    x = normal((2, 256))
    assert [reduced(b)[1][0] for b in (x, quantized.quantize(x, "mxfp4"))] == [1, 1]
    weights = quantized.quantize(x, "q4_k")
    load, (version, state) = reduced(weights)
    assert (version, state["dtype"], state["parts"]) == (2, "q4_k", [weights.data.tobytes()])
    for field, value in [("shape", (4, 128)), ("parts", [bytes(287)]), ("trans_b", False)]:
        with pytest.raises(ValueError, match=f"damaged.*'{field}'"):
            load(version, state | {field: value})


def test_a_file_as_the_gguf_package_reads_it(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "test")
    for name in HALVES:
        writer.add_tensor(name, tame_bytes(name, 2, 5, K), raw_dtype=type_of(name))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    tensors = gguf.GGUFReader(tmp_path / "model.gguf").tensors
    assert len(tensors) == len(HALVES)
    a = normal((3, K))
    for tensor in tensors:
        weights = quantized.from_gguf(tensor.data, tensor.tensor_type)
        assert weights.data is tensor.data
        assert weights.format == tensor.name
        assert isinstance(weights, mxfp4.Tensor) == (tensor.name == "mxfp4")
        w = theirs(tensor.name, tame_bytes(tensor.name, 2, 5, K))
        assert_same_values(pickle.loads(pickle.dumps(weights)).dequantize(), w)
        for b, flags in both_forms(weights):
            y = tilemul.matmul(a, b, **flags)
            assert_within(y, wide(a) @ wide(w).mT, 2**-21 * magnitudes(a, w))


def test_compiled_calls_give_the_same_bits():
    blocks = {name: torch.from_numpy(tame_bytes(name, 2, 5, K)) for name in HALVES}
    weights = [quantized.from_gguf(blocks[name], name) for name in HALVES]
    packed = tilemul.pack(weights[-1], trans_b=True)

    def products(x, index):
        made_inside = quantized.from_gguf(blocks["q6_k"], "Q6_K")
        return [
            *(tilemul.matmul(x, w, trans_b=True, quantize_a="auto") for w in weights),
            tilemul.gather_matmul(x, made_inside, index, trans_b=True),
            tilemul.gather_matmul(x, packed, index, quantize_a="int8"),
        ]

    x, index = torch.from_numpy(normal((3, K))), torch.tensor([1, 0, 1])
    compiled = torch.compile(products, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(x, index), products(x, index), rtol=0, atol=0)
    settings = (1.0, 1.0, False, True, False, False, 0, 3, torch.float32, False, None)
    arguments = (x, blocks["q4_k"], None, "gguf", None, None, *settings, "q4_k")
    torch.library.opcheck(torch.ops.tilemul.matmul, arguments, test_utils="test_faketensor")


@functools.cache
def ggml():
    path = Path(sys.prefix) / "lib" / "ggml" / "libggml-base.so"
    if not path.exists():
        pytest.skip(f"{path} is absent: `make test` builds it")
    library = ctypes.CDLL(str(path))
    pointer, count = ctypes.c_void_p, ctypes.c_int64
    library.ggml_quantize_chunk.argtypes = [ctypes.c_int, pointer, pointer, *[count] * 3, pointer]
    library.ggml_quantize_chunk.restype = ctypes.c_size_t
    return library


def quantized_by_llama_cpp(name, x):
    if name != "q4_k":  # the gguf package has no quantiser for that
        return gguf.quantize(x, type_of(name))
    blocks = random_bytes(name, *x.shape)
    addresses = x.ctypes.data, blocks.ctypes.data
    assert ggml().ggml_quantize_chunk(type_of(name), *addresses, 0, *x.shape, None) == blocks.size
    return blocks


DATA = {
    "normal": lambda random, shape: random.standard_normal(shape),
    "heavy-tailed": lambda random, shape: random.standard_t(3, shape),
    "uniform": lambda random, shape: random.uniform(-1, 1, shape),
    "shifted": lambda random, shape: 8 + random.standard_normal(shape),
    "tiny": lambda random, shape: 1e-5 * random.standard_normal(shape),
    "large": lambda random, shape: 5e4 * random.standard_normal(shape),
}


@every_gguf_quantiser
@pytest.mark.parametrize("kind", DATA)
def test_quantize_is_no_worse_than_llama_cpp(name, kind):
    x = DATA[kind](np.random.default_rng(0), (64, 1024)).astype(np.float32)
    ours, reference = (
        np.linalg.norm(wide(theirs(name, blocks)) - x) / np.linalg.norm(wide(x))
        for blocks in (quantized.quantize(x, name).data, quantized_by_llama_cpp(name, x))
    )
    print(f"{name}, {kind}: relative RMS error {ours:.6f}, and llama.cpp's {reference:.6f}")
    assert ours <= reference


@every_gguf_quantiser
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e12, -1e12])
def test_a_value_that_cannot_be_held_makes_its_block_nan(name, value):
    block = gguf.GGML_QUANT_SIZES[type_of(name)][0]
    x = normal((2, 3 * block))
    expected = quantized.quantize(x, name).dequantize()
    x[1, block + 5] = value
    expected[1, block : 2 * block] = np.nan
    assert_same_values(theirs(name, quantized.quantize(x, name).data), expected)


@pytest.mark.parametrize("name", ["q8_0", "q4_0", "q4_k", "mxfp4"])
def test_quantize_takes_any_floats_and_gives_their_kind(name):
    x = normal((256, 3), BF16).T
    dense = np.ascontiguousarray(x, np.float32)
    expected = quantized.quantize(dense, name)
    assert (expected.format, expected.shape) == (name, (3, 256))
    for given in (x, torch.from_numpy(dense).bfloat16(), array_api_strict.asarray(dense)):
        weights = quantized.quantize(given, type_of(name))
        assert type(weights.data) is type(weights.dequantize()) is type(given)
        assert_same_bits(np.from_dlpack(weights.data), expected.data)


def test_mxfp4_is_one_of_the_formats():
    x = normal((3, 64))
    weights, expected = quantized.quantize(x, "MXFP4"), mxfp4.quantize(x)
    assert isinstance(expected, quantized.Tensor)
    assert (type(weights), weights.layout, weights.nbytes) == (mxfp4.Tensor, "standard", 3 * 34)
    assert_same_bits(weights.dequantize(), expected.dequantize())


@every_gguf_quantiser
@pytest.mark.parametrize("shape", [(256,), (0, 256), (3, 0)])
def test_rank_one_and_empty(name, shape):
    x = np.zeros(shape, np.float32)
    packed = tilemul.pack(quantized.quantize(x, name), trans_b=True)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(packed)).unpack().dequantize(), x)


def test_refusals():
    blocks, a = tame_bytes("q4_k", 4, 256), normal((2, 256))
    weights = quantized.from_gguf(blocks, "Q4_K")
    multiply = functools.partial(tilemul.matmul, b=weights, trans_b=True)
    for attempt, error, message in [
        (lambda: quantized.from_gguf(blocks, "q6_k"), ValueError, r"\[4, 144\].* 210.*q6_k"),
        (lambda: quantized.from_gguf(blocks[0, 0], "q4_k"), ValueError, r"blocks is \[\]"),
        (lambda: quantized.from_gguf(blocks, "q4_k_m"), ValueError, "'q4_k_m'.*q4_k, q5_k"),
        (lambda: quantized.from_gguf(blocks, type_of("iq2_xs")), ValueError, "'IQ2_XS'"),
        (lambda: quantized.from_gguf(a, type_of("f32")), ValueError, "'F32'"),
        (lambda: quantized.from_gguf(blocks, gguf.LlamaFileType(2)), ValueError, "MOSTLY_Q4_0"),
        (lambda: quantized.from_gguf(blocks, 12), TypeError, "format is 12"),
        (lambda: quantized.from_gguf(a, "q4_k"), TypeError, "blocks is float32"),
        (lambda: quantized.from_gguf(blocks[:, ::-1], "q4_k").dequantize(), ValueError, "strides"),
        (lambda: quantized.quantize(a[:, :96], "q4_k"), ValueError, "multiple of 256.*q4_k"),
        (lambda: quantized.quantize(a, "q6_k"), ValueError, "q6_k.*only to.*q8_0"),
        (lambda: quantized.quantize(wide(a), "q8_0"), TypeError, "x is float64"),
        (quantized.Tensor, TypeError, "functions of tilemul.quantized"),
        (lambda: multiply(a[:, :128]), ValueError, "128 and 256"),
        (lambda: multiply(a[:, :4], trans_b=False), ValueError, "trans_b"),
        (lambda: multiply(a, quantize_a="mxfp4"), (TypeError, ValueError), "quantize_a.*q4_k"),
    ]:
        with pytest.raises(error, match=message):
            attempt()
