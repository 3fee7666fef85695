"""What code that knows only plain parameters does to a converted layer's weight."""

import copy
import pickle

import numpy as np
import pytest
import torch
from reference import integers
from torch import nn
from torch.nn.utils import prune

import tilemul
from tilemul.torch import Linear, convert

W = torch.from_numpy(integers((8, 32)))  # MXFP4 holds these exactly
X = torch.from_numpy(integers((3, 32), seed=1))
WRITES = {
    "row": lambda w: w[0].zero_(),
    "two indices": lambda w: w[0, :8].zero_(),
    "data": lambda w: w.data[:2].copy_(X[0]),
    "data of a view": lambda w: w.data.T.data[1].fill_(1),
    "chunk": lambda w: nn.init.normal_(w.chunk(2)[0]),
    "item": lambda w: w.reshape(-1).__setitem__(0, 1.0),
    "torch's out": lambda w: torch.mul(X[0], 2, out=w.detach()[0]),
    "our out": lambda w: tilemul.matmul(X[0], W.T, out=w[0, :8]),
    "operator": lambda w: w.__iadd__(1),
    "operator on a view": lambda w: w[0].__imul__(2),
    "copy": lambda w: w.copy_(X[0]),
    "DLPack": lambda w: np.from_dlpack(w.detach()).fill(0),
    "DLPack of a view": lambda w: np.from_dlpack(w.detach()[0]).fill(0),
    "numpy": lambda w: w.detach().numpy().fill(0),
    "numpy of a view": lambda w: np.asarray(w.detach()[0]).fill(0),
}


def layer_of(values, **options):
    layer = nn.Linear(32, 8, bias=False)
    layer.weight = nn.Parameter(values.clone())
    return convert(layer, **options)


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_write_to_a_view_is_an_error(write, mode):
    layer = layer_of(W)
    with mode(), pytest.raises((TypeError, ValueError), match=r"changed in place|read-only"):
        write(layer.weight)
    assert torch.equal(layer(X), X @ W.T)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_views_read_as_usual_and_their_copies_can_be_written(mode):
    weight = layer_of(W).weight
    with mode():
        view = weight.detach()[2:]
        assert torch.equal(X @ weight.T, X @ W.T)
        assert torch.equal(tilemul.matmul(X, view, trans_b=True), X @ W[2:].T)
        assert np.array_equal(np.from_dlpack(weight.detach()), W)
        for own in (view.clone(), view + 0, copy.deepcopy(view), pickle.loads(pickle.dumps(view))):
            assert torch.equal(own.mul_(2), 2 * W[2:])


@pytest.mark.parametrize("options", [{}, {"weights": "mxfp4", "quantize_a": "int8"}])
def test_assigning_data_takes_effect(options):
    layer = layer_of(W, **options)
    weight = layer.weight
    with pytest.warns(UserWarning, match=r"call tilemul\.torch\.convert"):
        weight.data = 2 * W
    assert layer.weight is weight
    assert torch.equal(layer(X), 2 * X @ W.T)
    layer = layer_of(W)
    layer.weight.data = layer_of(3 * W).weight.data
    assert torch.equal(layer(X), 3 * X @ W.T)


def test_dlpack_refuses_to_promise_no_copy():
    layer = layer_of(W)
    for tensor in (layer.weight.detach(), layer.weight.detach()[:], layer.state_dict()["weight"]):
        with pytest.raises(BufferError, match="must be copied"):
            np.from_dlpack(tensor, copy=False)
        own = np.from_dlpack(tensor, copy=True)
        own *= 2
        assert np.array_equal(own, 2 * W)


@pytest.mark.filterwarnings("ignore:plain floats")
def test_pruning_can_be_made_permanent():
    layer, mask = layer_of(W), W > 0
    prune.remove(prune.custom_from_mask(layer, "weight", mask), "weight")
    assert torch.equal(layer(X), X @ (W * mask).T)


def test_casts_change_the_values_and_not_only_the_type():
    layer = layer_of(W / 3)
    with torch.inference_mode():
        layer.half()
    assert "float16, packed" in repr(layer)
    expected = (W / 3).half().double()
    torch.testing.assert_close(layer.double().state_dict()["weight"], expected, rtol=0, atol=0)


def test_sharing_memory():
    assert torch.equal(layer_of(W).share_memory()(X), X @ W.T)


def test_marks_on_the_parameter_stay():
    layer = nn.Linear(32, 8)
    layer.weight.sharded = True
    assert convert(layer).weight.sharded


def test_a_new_layer_names_its_own_arguments():
    with pytest.raises(TypeError, match=r"dtype is torch\.float64"):
        Linear(32, 8, dtype=torch.float64)
    with pytest.raises(ValueError, match="in_features is 33"):
        Linear(33, 8, weights="mxfp4")
