"""What the package takes, what it returns, and what it refuses."""

import ctypes
import inspect
import sys
import tracemalloc

import array_api_strict as xp
import numpy as np
import pytest
import torch
from reference import BF16, FLOATS, assert_same_bits, integers, run_python, wide

import tilemul

P = np.arange(1, 7, dtype=np.float32).reshape(2, 3)
Q = P.reshape(3, 2)
PQ = np.array([[22, 28], [49, 64]], np.float32)


class Producer:
    """Has nothing but DLPack, and this module is its library."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OffsetProducer(Producer):
    """As before DLPack 1.0: no versions and no strides. Its data starts at a byte offset."""

    def __dlpack__(self):
        capsule = self.array.__dlpack__()
        get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        fields = (ctypes.c_uint64 * 6).from_address(tensor)
        fields[0] -= 8  # data
        fields[4] = 0  # strides
        fields[5] += 8  # byte_offset
        return capsule


def test_signatures_are_those_of_the_design():
    names = "a b alpha trans_a trans_b trans_batch_a trans_batch_b bias beta activation quantize_a"
    for function in (tilemul.matmul, tilemul.explain):
        assert list(inspect.signature(function).parameters) == [
            *names.split(),
            "flush_subnormals",
            "out",
            "out_dtype",
        ]


def test_numpy_alone_is_enough():
    code = """
        import pickle, sys
        sys.modules["torch"] = sys.modules["ml_dtypes"] = None
        import numpy as np, tilemul
        a = np.ones((2, 32), np.float16)
        w = pickle.loads(pickle.dumps(tilemul.pack(tilemul.mxfp4.quantize(a), trans_b=True)))
        print(tilemul.matmul(a, w).sum())
        try:
            tilemul.matmul(a, w, out_dtype="bfloat16")
        except TypeError as error:
            print(error)
    """
    total, message = run_python(code).splitlines()
    assert total == "128.0"
    assert "tilemul[bf16]" in message


@pytest.mark.parametrize(
    ("given", "expected"),
    [(np.float16, np.float16), ("bfloat16", BF16), ("bf16", BF16), (BF16, BF16),
     (np.dtype(BF16), BF16), (torch.float16, np.float16), ("f4", np.float32)],
)  # fmt: skip
def test_out_dtype_by_any_name(given, expected):
    assert_same_bits(tilemul.matmul(P, Q, out_dtype=given), PQ.astype(expected))


def test_the_result_is_of_the_kind_of_a(monkeypatch):
    tensor = tilemul.matmul(torch.from_numpy(P).bfloat16(), Q)
    assert tensor.dtype == torch.bfloat16
    assert tensor.tolist() == PQ.tolist()
    assert_same_bits(tilemul.matmul(P, torch.from_numpy(Q)), PQ)
    strict = tilemul.matmul(xp.asarray(P), xp.asarray(Q))
    assert type(strict) is type(xp.asarray(P))
    assert_same_bits(np.from_dlpack(strict), PQ)
    assert_same_bits(tilemul.matmul(Producer(P), Q), PQ)  # its library has no from_dlpack yet

    monkeypatch.setattr(sys.modules[__name__], "from_dlpack", torch.from_dlpack, raising=False)
    foreign = tilemul.matmul(Producer(torch.from_numpy(P).bfloat16()), Q)
    assert foreign.dtype == torch.bfloat16
    assert foreign.tolist() == PQ.tolist()


def test_old_dlpack_with_a_byte_offset():
    a = np.arange(8, dtype=np.float32)[2:].reshape(2, 3)
    assert tilemul.matmul(OffsetProducer(a), np.ones(3, np.float32)).tolist() == [9, 18]


@pytest.mark.parametrize("dtype", FLOATS)
def test_no_operand_is_copied(dtype):
    size = np.dtype(dtype).itemsize
    misaligned = np.zeros(2**20 * size + 1, np.uint8)[1:].view(dtype).reshape(1024, 1024)
    misaligned[...] = integers((1024, 1024), dtype)
    for b in (misaligned, misaligned[::-1, ::2], np.broadcast_to(misaligned[0], (1024, 1024))):
        a = integers((1, 1024), dtype)
        tracemalloc.start()
        y = tilemul.matmul(a, b, out_dtype=np.float32)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 50_000
        np.testing.assert_array_equal(y, wide(a) @ wide(b))


def test_fields_of_packed_records():
    records = np.zeros((2, 3), [("flag", "u1"), ("x", "f4"), ("y", "f4")])
    records["x"] = P
    out = records["y"][:, :2]
    assert tilemul.matmul(records["x"], Q, out=out) is out
    np.testing.assert_array_equal(records["y"], [[22, 28, 0], [49, 64, 0]])
    np.testing.assert_array_equal(records["x"], P)
    assert not records["flag"].any()


def test_rank_64_and_scalars():
    assert tilemul.matmul(P.reshape((1,) * 62 + (2, 3)), Q).shape == (1,) * 62 + (2, 2)
    dot = tilemul.matmul(P[0], P[1], bias=0.5)
    assert (dot.shape, dot) == ((), 32.5)
    assert_same_bits(tilemul.matmul(P, Q, bias=np.float16(2), alpha=np.float32(1)), PQ + 2)


@pytest.mark.parametrize("wrap", [lambda x: x, Producer])
def test_read_only_arrays_are_inputs_only(wrap):
    frozen = np.frombuffer(P.tobytes(), np.float32).reshape(2, 3)
    assert_same_bits(tilemul.matmul(wrap(frozen), Q), PQ)
    with pytest.raises(ValueError, match="read-only"):
        tilemul.matmul(P, np.ones((3, 3), np.float32), out=wrap(frozen))
    np.testing.assert_array_equal(frozen, P)


def test_out_accumulates_but_may_not_be_an_input():
    y = np.ones((2, 2), np.float32)
    tilemul.matmul(P, Q, bias=y, beta=3, out=y)
    assert_same_bits(y, PQ + 3)
    with pytest.raises(ValueError, match="overlap"):
        tilemul.matmul(y, y, out=y)
    with pytest.raises(ValueError, match=r"\[2, 3\].*\[2, 2\]|\[2, 2\].*\[2, 3\]"):
        tilemul.matmul(P, Q, out=np.zeros((2, 3), np.float32))
    with pytest.raises(TypeError, match="out is float32, but out_dtype is float16"):
        tilemul.matmul(P, Q, out=y, out_dtype=np.float16)
    assert_same_bits(y, PQ + 3)


@pytest.mark.parametrize("argument", ["a", "b", "bias", "out"])
@pytest.mark.parametrize(
    ("convert", "name"),
    [
        (lambda x: x.astype(np.float64), "float64"),
        (lambda x: x.astype(np.int32), "int32"),
        (lambda x: x.astype(np.uint16), "uint16"),
        (lambda x: x.astype(np.uint8), "uint8"),
        (lambda x: x.astype(np.complex64), "complex64"),
        (lambda x: x.astype(object), "object"),
        (lambda x: x.astype(x.dtype.newbyteorder()), "byte-swapped float32"),
        (lambda x: torch.from_numpy(x).double(), "float64"),
        (lambda x: torch.from_numpy(x).long(), "int64"),
        (lambda x: torch.from_numpy(x).bool(), "bool"),
        (lambda x: torch.from_numpy(x).to_sparse(), "DLPack"),
        (lambda x: np.ma.masked_less(x, 2), "masked"),
        (lambda x: x.tolist(), "list"),
    ],
)
def test_other_types_are_refused_by_name(argument, convert, name):
    operands = {key: np.ones((2, 2), np.float32) for key in ("a", "b", "bias", "out")}
    operands[argument] = convert(operands[argument])
    with pytest.raises(TypeError, match=f"^{argument} .*{name}"):
        tilemul.matmul(**operands)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"trans_b": True}, ValueError, "inner sizes are 3 and 2"),
        ({"activation": "swish"}, ValueError, "'swish'.*'silu'"),
        ({"activation": ["relu"]}, ValueError, "activation is"),
        ({"quantize_a": "int4"}, ValueError, "'int4'.*'int8'"),
        ({"quantize_a": "int8"}, (TypeError, ValueError), "quantize_a"),
        ({"alpha": "2"}, TypeError, "alpha is '2'"),
        ({"beta": None}, TypeError, "beta is None"),
        ({"out_dtype": np.float64}, TypeError, "out_dtype is float64"),
        ({"out_dtype": torch.int8}, TypeError, "out_dtype is int8"),
        ({"bias": np.ones(3, np.float32)}, ValueError, "bias"),
        ({"bias": torch.ones(2, device="meta")}, ValueError, "bias is on meta"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        tilemul.matmul(P, Q, **options)


def test_a_row_may_go_to_several_experts():
    a = np.array([[1, 2], [3, 4]], np.float32)
    experts = np.array([[[1], [0]], [[0], [10]]], np.float32)
    index, rows = np.array([1, 0, 1]), np.array([1, 1, 0], np.int32)
    assert tilemul.gather_matmul(a, experts, index, a_rows=rows).tolist() == [[40], [3], [20]]
    with pytest.raises(ValueError, match=r"a_rows\[0\] is 2"):
        tilemul.gather_matmul(a, experts, index, a_rows=rows + 1)


def test_bad_gathers():
    experts = np.stack([Q, Q])
    with pytest.raises(ValueError, match=r"index.*2"):
        tilemul.gather_matmul(P, experts, np.array([0, 2]))
    with pytest.raises(TypeError, match="index is float32, but must be int32 or int64"):
        tilemul.gather_matmul(P, experts, np.zeros(2, np.float32))
    with pytest.raises(ValueError, match=r"b is \[3, 2\]"):
        tilemul.gather_matmul(P, Q, np.array([0, 0]))


@pytest.mark.parametrize("one", [np.ones((1, 1), np.float32), torch.ones(1, 1)])
def test_a_result_that_cannot_be_allocated(one):
    stretch = torch.broadcast_to if isinstance(one, torch.Tensor) else np.broadcast_to
    with pytest.raises(MemoryError):
        tilemul.matmul(stretch(one, (2**28, 1)), stretch(one, (1, 2**28)))


def test_no_reference_is_kept_even_after_an_error():
    a, b = P.copy(), torch.from_numpy(Q)
    before = sys.getrefcount(a), sys.getrefcount(b), b._use_count()
    tilemul.matmul(a, b)
    with pytest.raises(TypeError):
        tilemul.matmul(a, b, bias=torch.ones(2, dtype=torch.float64))
    assert (sys.getrefcount(a), sys.getrefcount(b), b._use_count()) == before


def test_explain_computes_nothing():
    out = np.zeros((2, 2), np.float32)
    text = tilemul.explain(P, Q, activation="relu", out=out)
    assert "M 2, N 2, K 3" in text
    assert "relu" in text
    assert not out.any()
