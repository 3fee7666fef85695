"""Arrays whose capsules say that they are on a GPU, through the real library and its driver."""

import gc
import pickle
import weakref

import mock_cupy
import numpy as np
import pytest
import stand_in
from reference import ACTIVATIONS, FLOATS, assert_same_bits, dequantized, integers, normal, wide

import tilemul

pytestmark = pytest.mark.usefixtures("cupy")

LONG = 1 << 19  # a K that is split through scratch memory


def put(values, device=0):
    with mock_cupy.cuda.Device(device):
        return mock_cupy.asarray(values)


def foreign(values, device=0, **options):
    return mock_cupy.Foreign(put(values).values, device, **options)


@pytest.mark.parametrize("device", [0, 1])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("rows", [1, 70])
def test_every_element_is_within_the_bound_for_f32_sums(device, dtype, rows):
    a, b, bias = normal((2, rows, 136), dtype), normal((72, 136), dtype, 1), normal(72, dtype, 2)
    options = {"trans_b": True, "alpha": 0.25, "activation": "silu", "out_dtype": "f32"}
    y = tilemul.matmul(put(a, device), put(b, device), bias=put(bias, device), **options)
    assert (type(y), y.device[1], y.values.dtype) == (mock_cupy.ndarray, device, np.float32)
    exact = ACTIVATIONS["silu"](0.25 * wide(a) @ wide(b).T + wide(bias))
    bound = 136 * 2.0**-24 * (0.25 * abs(wide(a)) @ abs(wide(b)).T + abs(wide(bias)))
    assert (abs(y.get() - exact) <= bound).all()


def test_negative_strides_a_number_as_bias_and_out():
    a, b, y = integers((6, 10)), integers((5, 4), seed=1), integers((6, 8), seed=2)
    left, right, out = put(a)[::-1, ::2], put(b), put(y)
    product = wide(a[::-1, ::2]) @ wide(b)
    np.testing.assert_array_equal(tilemul.matmul(left, right, bias=-2).get(), product - 2)
    part = out[:, 4:]
    assert tilemul.matmul(left, right, bias=part, out=part) is part
    y[:, 4:] += product
    np.testing.assert_array_equal(out.get(), y)


@pytest.mark.parametrize("device", [0, 1])
@pytest.mark.parametrize("gives_out", [False, True])
def test_calls_only_launch_on_the_current_stream_in_the_librarys_memory(cupy, device, gives_out):
    a, b = integers((1, LONG)), integers((4, LONG), seed=1)
    left, right = put(a, device), put(b, device)
    out = put(np.zeros((1, 4), np.float32), device) if gives_out else None
    assert "scratch" in tilemul.explain(left, right, trans_b=True)
    cupy.state.streams = {index: stand_in.create_stream(index) for index in (0, 1)}
    cupy.state.allocated.clear()
    stand_in.take_work()

    packed = tilemul.pack(right, trans_b=True)
    y = tilemul.matmul(left, packed, out=out)
    assert stand_in.take_work() == [("launches", device, cupy.state.streams[device])] * 3
    # The packed weights, the result and the workspace.
    assert [place for place, _ in cupy.state.allocated] == [device] * (3 - gives_out)
    assert cupy.state.device == 0
    assert set(left.consumers + right.consumers) == {-1}
    np.testing.assert_array_equal(y.get(), wide(a) @ wide(b).T)


def test_calls_that_differ_in_one_thing_each_get_their_own_workspace(cupy):
    a, b = (put(integers((4, 1 << 16), seed=seed), 1) for seed in (0, 1))
    lent = []
    for part in 2 * [np.s_[:, :8], np.s_[:], np.s_[:1], np.s_[:, : 1 << 15], np.s_[:, ::2]]:
        left, right = a[part], b[part]
        uses_scratch = "scratch" in tilemul.explain(left, right, trans_b=True)
        cupy.state.allocated.clear()
        stand_in.take_work()
        y = tilemul.matmul(left, right, trans_b=True)
        assert {work.effect for work in stand_in.take_work()} == {"launches"}
        assert len(cupy.state.allocated) == 1 + uses_scratch
        lent.append(cupy.state.allocated[1:])
        np.testing.assert_array_equal(y.get(), wide(left.get()) @ wide(right.get()).T)
    assert len(set(map(tuple, lent))) >= 3


@pytest.mark.parametrize("dtype", FLOATS)
def test_packed_weights_keep_their_memory_and_pickle_by_value(cupy, monkeypatch, dtype):
    a, b = integers((3, 9), dtype), integers((2, 5, 9), dtype)
    weights, made, empty = put(b, 1), [], cupy.empty
    with monkeypatch.context() as patch:
        patch.setattr(cupy, "empty", lambda *what: made.append(empty(*what)) or made[-1])
        packed = tilemul.pack(weights, trans_b=True)
    memory = weakref.ref(made.pop())
    loaded = pickle.loads(pickle.dumps(packed)).unpack()
    assert loaded.device[1] == 0  # where CuPy puts what it loads
    assert_same_bits(loaded.get(), b)

    part = packed[1]
    del packed
    np.testing.assert_array_equal(tilemul.matmul(put(a, 1), part).get(), wide(a) @ wide(b[1]).T)
    assert memory() is not None
    del part
    gc.collect()
    assert memory() is None


@pytest.mark.parametrize("layout", ["standard", "aiter", "gguf", "nvidia"])
def test_mxfp4_has_the_same_bytes_as_on_the_host(layout):
    a, w = integers((3, 64)), normal((16, 64))
    host, weights = tilemul.mxfp4.quantize(w), tilemul.mxfp4.quantize(put(w, 1)).to_layout(layout)
    assert_same_bits(weights.to_layout("standard").data.get(), host.data)
    values = dequantized(host.data, host.scales)
    np.testing.assert_array_equal(weights.dequantize().get(), values)
    y = tilemul.matmul(put(a, 1), weights, trans_b=True)
    np.testing.assert_array_equal(y.get(), wide(a) @ values.T)


def test_other_libraries_arrays_are_inputs_that_the_stream_waits_for(cupy):
    a, b = integers((2, 3)), integers((3, 4))
    right, out = foreign(b), put(np.zeros((2, 4), np.float32))
    np.testing.assert_array_equal(tilemul.matmul(put(a), right).get(), a @ b)
    cupy.state.streams = {0: stand_in.create_stream(0)}
    np.testing.assert_array_equal(tilemul.matmul(foreign(a), right, out=out).get(), a @ b)
    default = 1 if stand_in.PREFIX == "cuda" else 0
    assert right.consumers == [default, cupy.state.streams[0]]


def test_another_librarys_array_lives_until_the_kernel_has_run(monkeypatch):
    a, b = (
        put(integers((2, 3))),
        mock_cupy.Foreign(mock_cupy.asarray(integers((3, 4), np.float16)).values, 0),
    )
    memory = weakref.ref(b.values)
    monkeypatch.setattr(stand_in.Event, "has_run", False)
    tilemul.matmul(a, b)
    del b
    tilemul.matmul(a, a, trans_b=True)
    assert memory() is not None
    stand_in.Event.has_run = True
    tilemul.matmul(a, a, trans_b=True)
    assert memory() is None


def test_other_libraries_cannot_run_a_call():
    x = integers((32, 32))
    for call in (
        lambda: tilemul.matmul(foreign(x), put(x)),
        lambda: tilemul.matmul(put(x), put(x), out=foreign(x)),
        lambda: tilemul.pack(foreign(x)),
        lambda: tilemul.mxfp4.quantize(foreign(x)),
    ):
        with pytest.raises(TypeError, match=r"mock_cupy\.Foreign on a GPU.*torch\.from_dlpack"):
            call()


def test_devices_are_named_when_they_differ_or_are_absent(cupy):
    x, gpu = integers((2, 2)), stand_in.PREFIX
    data, scales = np.zeros((2, 16), np.uint8), np.zeros((2, 1), np.uint8)
    other_type, other = (10, "hip") if gpu == "cuda" else (2, "cuda")
    for operands, message in [
        ((put(x), put(x, 1)), f"b is on {gpu}:1, but a is on {gpu}:0"),
        ((put(x), tilemul.pack(x)), f"b is on cpu, but a is on {gpu}:0"),
        ((x, tilemul.pack(put(x, 1))), f"b is on {gpu}:1, but a is on cpu"),
        ((put(x), foreign(x, device_type=other_type)), f"b is on {other}:0, but a is on {gpu}:0"),
        ((put(x), tilemul.mxfp4.Tensor(put(data), scales)), "scales is on cpu, but data is on"),
        ((put(x, 2), put(x, 2)), f'device is "{gpu}:2"'),
        ((foreign(x, device_type=14), x), "a is on a device of DLPack type 14"),
    ]:
        with pytest.raises(ValueError, match=message):
            tilemul.matmul(*operands)
    with pytest.raises(ValueError, match=f"out is on {gpu}:1, but a is on {gpu}:0"):
        tilemul.matmul(put(x), put(x), out=put(x, 1))
    with pytest.raises(ValueError, match=f'device is "{other}:0"'):
        tilemul.pack(cupy.ndarray(x, 0, other_type))


def test_errors_of_the_library_and_the_driver_arrive():
    x = put(integers((2, 2)))
    with pytest.raises(ValueError, match=r"^matmul: .*y must be \[2, 2\]"):
        tilemul.matmul(x, x, out=put(integers((2, 3))))
    stand_in.take_calls()
    tilemul.matmul(x, x)
    launch = next(call.function for call in stand_in.take_calls() if call.kernel)
    stand_in.fail(launch, 0, 2)  # both vendors' number for a lack of memory
    with pytest.raises(MemoryError, match="planned for"):
        tilemul.matmul(x, x)
