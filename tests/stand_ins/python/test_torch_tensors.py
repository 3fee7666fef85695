"""What PyTorch's GPU tensors make the driver do. python/test_gpu.py checks their results."""

import weakref

import host_tensors
import mock_cupy
import numpy as np
import pytest
import stand_in
import torch
from reference import integers
from torch._subclasses import FakeTensorMode

import tilemul.torch
from tilemul._torch import library

pytestmark = pytest.mark.skipif(not host_tensors.ACTIVE, reason="see host_tensors.py")


def tensor(*shape, device="cuda:1"):
    return torch.from_numpy(integers(shape, np.float16)).to(device)


@pytest.fixture
def stream(monkeypatch):
    tilemul.explain(tensor(1), tensor(1))  # opens the device
    for index in (0, 1):
        monkeypatch.setitem(host_tensors.streams, index, stand_in.create_stream(index))
    stand_in.take_work()
    return host_tensors.streams[1]


@pytest.mark.parametrize("weights", [None, "mxfp4"])
@pytest.mark.parametrize("compiled", [False, True])
def test_layers_only_launch_on_the_current_stream_of_their_device(stream, weights, compiled):
    layer = tilemul.torch.Linear(1 << 16, 4, weights=weights).to("cuda:1")
    x = tensor(1, 1 << 16).float()
    torch.compiler.reset()
    with torch.no_grad():
        (torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer)(x)
    for entry in layer.state_dict().values():
        entry.clone()
    work = stand_in.take_work()
    assert len(work) >= 3
    assert set(work) == {("launches", 1, stream)}


def test_another_librarys_array_lives_until_the_kernel_has_run(monkeypatch):
    a, b = (
        tensor(2, 3, device="cuda:0"),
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


def test_another_librarys_array_is_made_ready_for_the_stream(stream):
    b = mock_cupy.Foreign(mock_cupy.asarray(integers((3, 4))).values, 1)
    y = tilemul.matmul(tensor(2, 3), b)
    assert b.consumers == [stream]
    np.testing.assert_array_equal(y.cpu(), integers((2, 3)) @ integers((3, 4)))


def test_experts_launch_once_for_each_that_is_chosen(stream):
    experts = tilemul.torch.Experts(8, 32, 32).to("cuda:1")
    index = torch.tensor([[5, 0], [0, 5], [7, 0]]).to("cuda:1")
    stand_in.take_work()
    experts(tensor(3, 32), index, tensor(3, 2))
    assert len(stand_in.take_work()) == 2 * 3


def test_the_operators_fakes_are_on_the_gpu():
    layer = tilemul.torch.Linear(8, 5).to("cuda:1")
    stand_in.take_work()
    with FakeTensorMode(allow_non_fake_inputs=True):
        x = torch.empty(2, 3, 8, device="cuda:1")
        results = layer(x), tilemul.matmul(x, x, trans_b=True, bias=1), layer.weight.materialize()
    assert [tuple(y.shape) for y in results] == [(2, 3, 5), (2, 3, 3), (5, 8)]
    assert {y.device for y in results} == {x.device}
    assert not stand_in.take_work()


def test_formats_that_gpus_lack_are_refused_by_name(stream):
    x, blocks = tensor(2, 32), torch.zeros(4, 34, dtype=torch.uint8).to("cuda:1")
    weights = tilemul.quantized.from_gguf(blocks, "q8_0")
    for attempt in (
        lambda: tilemul.matmul(x, weights, trans_b=True),
        lambda: tilemul.pack(weights, trans_b=True),
        lambda: tilemul.quantized.quantize(x, "q8_0"),
        weights.dequantize,
    ):
        with pytest.raises(TypeError, match="q8_0, which only the CPU takes"):
            attempt()


def test_a_layer_in_such_a_format_cannot_move_and_loses_nothing():
    layer, x = tilemul.torch.Linear(32, 4, weights="q8_0"), torch.ones(32)
    expected = layer(x)
    with pytest.raises(TypeError, match="q8_0, which only the CPU takes"):
        layer.to("cuda:1")
    assert torch.equal(layer(x), expected)
    model = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.Linear(32, 4).to("cuda:1"))
    with pytest.raises(TypeError, match="only the CPU takes, but 1 is on cuda:1"):
        tilemul.torch.convert(model, weights="q8_0")
    assert type(model[0]) is torch.nn.Linear


def test_a_copied_token_is_refused():
    token = tilemul.torch.Linear(8, 5).to("cuda:1").weight.token
    with pytest.raises(ValueError, match="copied"):
        torch.ops.tilemul.expand(token.clone(), torch.float32)


def test_convert_leaves_layers_on_a_gpu_that_cannot_be_opened():
    layer = torch.nn.Linear(4, 4).to("cuda:2")
    with pytest.warns(UserWarning, match=r'they are on cuda:2 \(.*device is "(cuda|hip):2"'):
        assert type(tilemul.torch.convert(layer)) is torch.nn.Linear


def test_lack_of_memory_is_both_pytorchs_error_and_ours(monkeypatch):
    x = tensor(2, 2)

    def refuse(**options):
        raise torch.OutOfMemoryError("the GPU is full")

    monkeypatch.setattr(torch, "empty", refuse)
    with pytest.raises(MemoryError, match="the GPU is full") as caught:
        tilemul.matmul(x, x)
    assert isinstance(caught.value, torch.OutOfMemoryError)


def test_a_rocm_build_runs_on_hip_devices(monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert library.TorchGpuLibrary(1).gpu == (10, 1)
