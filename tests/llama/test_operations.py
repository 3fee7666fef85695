"""The plug-in inside a real ggml, against the gguf package's decoders and against ggml itself."""

import ctypes
import mmap
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from ggml_graphs import FOLDER, Ggml, Graphs
from gguf import GGML_QUANT_SIZES, quants
from gguf import GGMLQuantizationType as Type

if not FOLDER.exists():
    pytest.skip(f"micromamba has not installed {FOLDER.parent.name}", allow_module_level=True)

os.environ["TILEMUL_GGML_CLAIM"] = "weights"  # whatever this CPU is
ggml = Ggml()
ggml.attach()
OURS = ggml.extra_types()["TILEMUL"]
IS_VERSION_1 = ctypes.c_int.from_address(ggml.cpu).value >= 3

# Where the formats that the gguf package cannot make keep their f16 scales.
SCALES = {
    Type.Q2_K: (80, 82),
    Type.Q3_K: (108,),
    Type.Q4_K: (0, 2),
    Type.Q5_K: (0, 2),
    Type.Q6_K: (208,),
    Type.IQ4_NL: (0,),
    Type.IQ4_XS: (0,),
}
QUANTIZED = [Type.Q8_0, Type.Q4_0, Type.Q4_1, Type.Q5_0, Type.Q5_1, Type.MXFP4, *SCALES]
K = 512


def for_types(*kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.name)


every_type = for_types(Type.F16, Type.BF16, *QUANTIZED)
each_kind = for_types(Type.F16, Type.BF16, Type.Q4_K, Type.MXFP4)


@pytest.fixture
def graphs():
    with closing(Graphs(ggml)) as made:
        yield made


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def random_weights(rng, kind, shape):
    """Their bytes and their values."""
    if kind in SCALES:
        block, size = GGML_QUANT_SIZES[kind]
        data = rng.integers(0, 256, (*shape[:-1], shape[-1] // block, size), np.uint8)
        for offset in SCALES[kind]:
            scales = rng.uniform(0.001, 0.01, (*data.shape[:-1], 1)).astype(np.float16)
            data[..., offset : offset + 2] = scales.view(np.uint8)
        data = data.reshape(*shape[:-1], -1)
    else:
        data = quants.quantize(rng.standard_normal(shape, np.float32), kind)
    return data, quants.dequantize(data, kind).astype(np.float64)


def place(graphs, rng, kind, shape, buffer_type=OURS):
    data, values = random_weights(rng, kind, shape)
    return graphs.tensor(data, kind, shape, buffer_type), values


def activations(rng, *shape):
    """Integers with 127 in each 32, which no rounding to int8, bf16 or f16 changes."""
    a = rng.integers(-127, 128, shape).astype(np.float32)
    a[..., ::32] = -127
    return a


def assert_product(y, a, weights, tolerance=None):
    """`auto` rounds quantised weights to bf16 for 48 rows and more, on a CPU with AMX."""
    tolerance = tolerance or (2**-8 if a.size >= 48 * K else 1e-5)
    expected = a @ weights.mT
    bound = tolerance * (abs(a) @ abs(weights).mT)
    assert (abs(y.reshape(expected.shape) - expected) <= bound).all()


def multiply(graphs, weight, a, threads=2):
    rows = graphs.tensor(a)
    return graphs.run(lambda context: ggml.mul_mat(context, weight, rows), threads)


def is_packed(tensor):
    """While it is, nothing has been written at its own address."""
    return not any(ctypes.string_at(ggml.get_data(tensor), ggml.nbytes(tensor)))


def test_ours_is_the_first_type_that_hosts_try():
    assert next(iter(ggml.extra_types())) == "TILEMUL"


@every_type
def test_products(graphs, rng, kind):
    for n in (1, 40, 208):
        weight, values = place(graphs, rng, kind, (n, K))
        for rows, threads in [(1, 1), (1, 2), (3, 5), (70, 3)]:
            a = activations(rng, rows, K)
            assert_product(multiply(graphs, weight, a, threads), a, values)
        assert is_packed(weight)


@every_type
def test_ggmls_own_buffers_agree(graphs, rng, kind):
    data, values = random_weights(rng, kind, (64, K))
    a = activations(rng, 5, K)
    ours = multiply(graphs, graphs.tensor(data, kind, (64, K), OURS), a)

    def offer(context, weight):
        return ggml.mul_mat(context, weight, graphs.declare(context, Type.F32, (512, K)))

    # GCC 12 miscompiles ggml's kernels for AMX.
    extras = [each for name, each in ggml.extra_types().items() if name not in ("TILEMUL", "AMX")]
    takers = [each for each in extras if graphs.is_taken(each, kind, (64, K), offer)]
    for buffer_type in [ggml.plain, *takers]:
        theirs = multiply(graphs, graphs.tensor(data, kind, (64, K), buffer_type), a)
        # ggml keeps the sums of A for Q4_1 and Q5_1 in f16.
        assert (abs(ours - theirs) <= 1e-3 * (abs(a) @ abs(values).T).ravel()).all()


@each_kind
@pytest.mark.parametrize("matrices", [(1, 1), (1, 3), (2, 3)])
def test_a_matrix_for_each_run_of_heads(graphs, rng, kind, matrices):
    weight, values = place(graphs, rng, kind, (*matrices, 24, K))
    stored = activations(rng, 4, 1, 6, K)
    rows = graphs.tensor(stored)
    y = graphs.run(lambda c: ggml.mul_mat(c, weight, ggml.permute(c, rows, 0, 2, 1, 3)))
    repeated = values.repeat(4 // matrices[0], 0).repeat(6 // matrices[1], 1)
    assert_product(y, stored.swapaxes(1, 2), repeated)


def multiply_by_experts(graphs, weight, a, choices, threads=2):
    """The choices are a view of wider rows, as those from a router's sort are."""
    tokens, slots = choices.shape
    padded = np.full((tokens, slots + 3), 1 << 20, np.int32)
    padded[:, :slots] = choices
    rows, wide = graphs.tensor(a), graphs.tensor(padded, Type.I32)

    def build(context):
        ids = ggml.view_2d(context, wide, slots, tokens, padded.strides[0], 0)
        return ggml.mul_mat_id(context, weight, rows, ids)

    return graphs.run(build, threads)


@each_kind
@pytest.mark.parametrize(("experts", "slots"), [(1, 1), (7, 4)])
def test_experts(graphs, rng, kind, experts, slots):
    weight, values = place(graphs, rng, kind, (experts, 40, K))
    for tokens, threads in [(1, 2), (5, 1), (60, 3)]:
        for rows_of_a in {1, slots}:
            a = activations(rng, tokens, rows_of_a, K)
            choices = rng.integers(0, experts, (tokens, slots))
            y = multiply_by_experts(graphs, weight, a, choices, threads)
            assert_product(y, a[:, :, None], values[choices])
    assert is_packed(weight)


@pytest.mark.parametrize("choices", [[[-1, 2], [0, -1], [-1, -1], [1, 1], [2, -1]], [[-1, -1]]])
def test_an_expert_of_minus_one_gives_zeros(graphs, rng, choices):
    weight, values = place(graphs, rng, Type.Q8_0, (3, 40, K))
    choices = np.array(choices)
    a = activations(rng, len(choices), 2, K)
    chosen = values[choices] * (choices >= 0)[..., None, None]
    assert_product(multiply_by_experts(graphs, weight, a, choices), a[:, :, None], chosen)


@every_type
def test_embeddings_are_looked_up_packed_or_plain(graphs, rng, kind):
    for n in (3, 41):
        table, values = place(graphs, rng, kind, (n, K))
        tokens = np.array([n - 1, 0, n // 2, 0, 2], np.int32)
        ids = graphs.tensor(tokens, Type.I32)
        for packed in (True, False):
            y = graphs.run(lambda c, table=table, ids=ids: ggml.get_rows(c, table, ids), 3)
            np.testing.assert_allclose(y, values[tokens].ravel(), rtol=1e-6, atol=1e-6)
            assert is_packed(table) == packed
            graphs.run(lambda context, table=table: ggml.cast(context, table, Type.F32))


@each_kind
def test_other_uses_of_a_weight_unpack_it(graphs, rng, kind):
    data, values = random_weights(rng, kind, (40, K))
    row_bytes = data.nbytes // 40
    a = activations(rng, 3, K)
    rows = graphs.tensor(a)

    def widen(weight):
        y = graphs.run(lambda context: ggml.cast(context, weight, Type.F32))
        np.testing.assert_allclose(y, values.ravel(), rtol=1e-6, atol=1e-6)

    def multiply_a_view(weight):
        def build(context):
            view = ggml.view_2d(context, weight, K, 17, 2 * row_bytes, 3 * row_bytes)
            return ggml.mul_mat(context, view, rows)

        assert_product(graphs.run(build), a, values[3:37:2])

    for use in (widen, multiply_a_view):
        weight = graphs.tensor(data, kind, (40, K), OURS)
        use(weight)
        assert not is_packed(weight)
        assert_product(multiply(graphs, weight, a), a, values)


@each_kind
def test_any_bytes_can_be_read_back_without_unpacking(graphs, rng, kind):
    data, _ = random_weights(rng, kind, (3, 40, K))
    weight = graphs.tensor(data, kind, (3, 40, K), OURS)
    assert graphs.read(weight).tobytes() == data.tobytes()
    for begin, end in np.sort(rng.integers(0, data.nbytes, (20, 2))).tolist():
        part = ctypes.create_string_buffer(end - begin)
        ggml.backend_tensor_get(weight, part, begin, end - begin)
        assert part.raw == data.tobytes()[begin:end]
    assert is_packed(weight)


@each_kind
def test_a_weight_can_be_changed(graphs, rng, kind):
    weight, _ = place(graphs, rng, kind, (40, K))
    buffer = graphs.buffers[-1]
    a = activations(rng, 2, K)
    data, values = random_weights(rng, kind, (40, K))
    graphs.write(weight, data)
    assert_product(multiply(graphs, weight, a), a, values)

    graphs.write(weight, data[0], offset=7 * data[0].nbytes)
    ggml.backend_tensor_memset(weight, 0, 9 * data[0].nbytes, data[0].nbytes)
    values[7], values[9] = values[0], 0
    assert_product(multiply(graphs, weight, a), a, values)

    ggml.backend_buffer_clear(buffer, 0)
    assert not multiply(graphs, weight, a).any()


def test_a_type_that_we_lack_still_works_in_our_buffer(graphs, rng):
    weight, values = place(graphs, rng, Type.F32, (9, K))
    a = activations(rng, 2, K)
    assert_product(multiply(graphs, weight, a), a, values)


def test_a_is_rounded_unless_the_graph_forbids_it(graphs, rng):
    weight, values = place(graphs, rng, Type.Q8_0, (16, K))
    a = rng.standard_normal((2, K), np.float32)
    with pytest.raises(AssertionError):
        assert_product(multiply(graphs, weight, a), a, values)
    if IS_VERSION_1:
        rows = graphs.tensor(a)

        def build(context):
            node = ggml.mul_mat(context, weight, rows)
            assert ggml.prec_set_src(node, 10, 1)  # GGML_PREC_F32
            return node

        assert_product(graphs.run(build), a, values)


def test_what_is_taken_at_loading(graphs):
    def product(context, weight):
        return ggml.mul_mat(context, weight, graphs.declare(context, Type.F32, (512, K)))

    def lookup(context, weight):
        return ggml.get_rows(context, weight, graphs.declare(context, Type.I32, (512,)))

    def addition(context, weight):
        return ggml.add(context, graphs.declare(context, Type.F32, (64, K)), weight)

    def takes(kind, build, name=b"weight"):
        return graphs.is_taken(OURS, kind, (64, K), build, name)

    assert all(takes(kind, product) for kind in (Type.F16, Type.BF16, *QUANTIZED))
    assert not any(takes(kind, product) for kind in (Type.F32, Type.IQ2_XS, Type.TQ1_0))
    assert takes(Type.Q6_K, lookup, b"token_embd.weight")
    assert not takes(Type.Q6_K, lookup, b"per_layer_token_embd.weight")
    assert not takes(Type.F16, addition)


def test_graphs_run_at_once_while_one_unpacks_their_weight(graphs, rng):
    weight, values = place(graphs, rng, Type.Q4_K, (512, K))

    def work(seed):
        with closing(Graphs(ggml)) as own:
            for turn in range(12):
                a = activations(np.random.default_rng([seed, turn]), 1 + turn, K)
                assert_product(multiply(own, weight, a, 1 + seed % 3), a, values)
                if (seed, turn) == (2, 6):
                    own.run(lambda context: ggml.cast(context, weight, Type.F32))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert not is_packed(weight)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def test_one_copy_is_resident(rng, tmp_path):
    shape, size = (8192, 4096), 64 << 20
    rng.integers(1, 256, size, np.uint8).tofile(tmp_path / "weights")
    mapped = np.memmap(tmp_path / "weights", mode="r")
    assert mapped.min() == 1
    with_the_file = resident_bytes()
    with closing(Graphs(ggml)) as graphs:
        weight = graphs.tensor(mapped, Type.F16, shape, OURS)
        assert abs(resident_bytes() - with_the_file) < size / 8
        ggml.backend_tensor_memset(weight, 0, 0, 2)  # which unpacks it
        assert abs(resident_bytes() - with_the_file) < size / 8
    assert resident_bytes() < with_the_file - size * 7 / 8


def test_a_lock_on_the_file_moves_to_the_packed_copy(graphs, tmp_path):
    def locked_kibibytes():
        return int(Path("/proc/self/status").read_text().split("VmLck:")[1].split()[0])

    np.ones((48, K), np.float16).tofile(tmp_path / "weights")
    mapped = np.memmap(tmp_path / "weights", np.float16, "r", shape=(48, K))
    start, size = ctypes.c_void_p(mapped.ctypes.data), ctypes.c_size_t(mapped.nbytes)
    assert ctypes.CDLL(None).mlock(start, size) == 0
    graphs.tensor(mapped, Type.F16, buffer_type=OURS)
    assert locked_kibibytes() == 48
    assert ctypes.CDLL(None).munlock(start, size) == 0
    assert locked_kibibytes() == 48


def test_it_passes_for_a_host_buffer_only_while_it_holds_nothing(graphs, rng):
    assert ggml.backend_buft_is_host(OURS)
    place(graphs, rng, Type.F16, (16, K))
    assert not ggml.backend_buft_is_host(OURS)


def test_changes_in_a_private_mapping_are_kept(graphs, tmp_path):
    np.zeros((64, K), np.float16).tofile(tmp_path / "weights")
    mapped = np.memmap(tmp_path / "weights", np.float16, "c", shape=(64, K))
    mapped[:] = 1
    graphs.tensor(mapped, Type.F16, buffer_type=OURS)
    assert (mapped == 1).all()
