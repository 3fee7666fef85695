"""A converted model's state dict behaves as any other's: it is free, and writes reach the model."""

import copy
import io
import json
import os
import sys

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from models import X, every_form, mlp
from reference import run_python
from safetensors.torch import load_file, load_model, save_file, save_model

from tilemul.torch import Linear, convert

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")


@every_form
def test_state_dict_round_trips_through_safetensors(tmp_path, options):
    source, target = convert(mlp(0), **options), convert(mlp(1), **options)
    save_file(source.state_dict(), tmp_path / "state")
    state = load_file(tmp_path / "state")
    if options.get("weights") == "q8_0":
        assert state["0.weight_blocks"].shape == (64, 1, 34)
    elif "weights" in options:
        assert state["0.weight_blocks"].shape == (64, 1, 16)
        assert state["2.weight_scales"].shape == (5, 2)
    else:
        torch.testing.assert_close(state, dict(mlp(0).state_dict()), rtol=0, atol=0)
    target.load_state_dict(state)
    for tensor in state.values():
        tensor.zero_()
    assert torch.equal(target(X), source(X))


@every_form
@pytest.mark.parametrize("assign", [True, False])
def test_a_layer_built_on_meta_takes_its_form_when_loaded(options, assign):
    source, layer = Linear(32, 5, **options), Linear(32, 5, device="meta", **options)
    if not assign:
        layer.to_empty(device="cpu")
    layer.load_state_dict(source.state_dict(), assign=assign)
    assert repr(layer) == repr(source)
    assert torch.equal(layer(X), source(X))


def test_loading_runs_hooks_keeps_the_parameter_and_assigns_types():
    layer, state = convert(mlp(0)[0]), mlp(1)[0].state_dict()
    weight = layer.weight
    layer.register_load_state_dict_pre_hook(lambda _, s, *rest: s.update(weight=2 * s["weight"]))
    layer.load_state_dict(state)
    assert layer.weight is weight
    torch.testing.assert_close(layer(X), X @ (2 * state["weight"]).T + state["bias"])
    layer.load_state_dict({key: value.half() for key, value in state.items()}, assign=True)
    assert torch.equal(layer.weight, 2 * state["weight"].half())
    assert layer.weight.dtype == torch.float16


def test_a_state_dict_that_does_not_fit():
    model = convert(mlp(), weights="mxfp4")
    expected = model(X)
    with pytest.raises(
        RuntimeError, match=r'Missing.*"0.weight_blocks"[\s\S]*Unexpected.*"0.weight"'
    ):
        model.load_state_dict(mlp().state_dict())
    state = {
        key: value[:3] if key.startswith("2.weight_") else value
        for key, value in model.state_dict().items()
    }
    with pytest.raises(RuntimeError, match=r"2\.weight_blocks.*size mismatch"):
        model.load_state_dict(state)
    assert torch.equal(model(X), expected)


WRITES = {
    "mul_": lambda state: state["0.weight"].mul_(2),
    "operator": lambda state: state["0.weight"].__imul__(2),
    "item": lambda state: state["0.weight"].__setitem__((0, slice(8)), 1.0),
    "data": lambda state: state["0.weight"].data.copy_(X[0, 0]),
    "out": lambda state: torch.neg(state["0.weight"].clone(), out=state["0.weight"]),
    "out through a view": lambda state: torch.kron(
        X[0, :2, :1], X[0, :1].repeat(32, 1), out=state["0.weight"]
    ),
    "foreach": lambda state: torch._foreach_mul_(list(state.values()), 3),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_write_changes_the_layer(write, mode):
    model, stock = convert(mlp()), mlp()
    twin, before = copy.deepcopy(model), model(X)
    with mode():
        write(model.state_dict())
        write(stock.state_dict())
    assert "packed" in repr(model[0])
    assert torch.equal(model(X), convert(stock)(X))
    assert not torch.equal(model(X), before)
    assert torch.equal(twin(X), before)


@pytest.mark.parametrize("pack", [True, False])
def test_a_write_changes_an_mxfp4_layer(pack):
    model = convert(mlp(), weights="mxfp4", pack=pack)
    twin, before, state = copy.deepcopy(model), model(X), model.state_dict()
    state["2.weight_scales"] += 1
    state["2.weight_blocks"] ^= 0x88
    assert torch.equal(model(X), -2 * before)
    assert torch.equal(twin(X), before)


REFUSED_WRITES = {
    "row": lambda x: x[0].zero_(),
    "operator": lambda x: x[0].__iadd__(1),
    "view taken inside": lambda x: x.fill_diagonal_(0),
    "other type": lambda x: x.view(torch.uint8).zero_(),
    "unsafe view": lambda x: x.unsafe_chunk(1)[0].zero_(),
    "numpy": lambda x: x.numpy().fill(0),
    "asarray": lambda x: np.asarray(x).fill(0),
}


@pytest.mark.parametrize("write", REFUSED_WRITES.values(), ids=REFUSED_WRITES)
def test_a_write_to_a_view_is_an_error(write):
    model = convert(mlp())
    before = model(X)
    for tensor in (model.state_dict()["0.weight"], model[0].weight.detach()):
        with pytest.raises((TypeError, ValueError), match=r"changed in place|read-only"):
            write(tensor)
    assert torch.equal(model(X), before)


def test_an_entry_gives_c_code_no_null_address():
    with pytest.raises(RuntimeError, match="data pointer"):
        torch.utils.dlpack.to_dlpack(convert(mlp()).state_dict()["0.weight"])


@every_form
def test_safetensors_saves_and_loads_whole_models(tmp_path, options):
    source, target = convert(mlp(0), **options), convert(mlp(1), **options)
    save_model(source, tmp_path / "model")
    load_model(target, tmp_path / "model")
    assert torch.equal(target(X), source(X))


def test_a_collective_cannot_write_to_an_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/group", world_size=1, rank=0)
    try:
        with pytest.raises(TypeError, match="cannot be changed in place"):
            torch.distributed.broadcast(convert(mlp()).state_dict()["0.weight"], 0)
    finally:
        torch.distributed.destroy_process_group()


def test_entries_follow_their_parameters_as_pytorchs_own_do():
    for change in (
        lambda model: model.load_state_dict(mlp(1).state_dict()),
        lambda model: model.load_state_dict(mlp(1).state_dict(), assign=True),
        lambda model: model.half(),
    ):
        states = []
        for model in (convert(mlp()), mlp()):
            states.append(model.state_dict())
            change(model)
        torch.testing.assert_close(*states, rtol=0, atol=0)


@every_form
@pytest.mark.parametrize("save", [dcp.save, lambda *a, **k: dcp.async_save(*a, **k).result()])
def test_distributed_checkpoints_load_whole(tmp_path, options, save):
    source, target = convert(mlp(0), **options), convert(mlp(1), **options)
    save(source.state_dict(), checkpoint_id=tmp_path)
    dcp.load(target.state_dict(), checkpoint_id=tmp_path)
    assert repr(target) == repr(source)
    assert torch.equal(target(X), source(X))


@every_form
def test_copies_and_files_hold_plain_tensors(options):
    source, target = convert(mlp(0), **options), convert(mlp(1), **options)
    file = io.BytesIO()
    torch.save(source.state_dict(), file)
    file.seek(0)
    for state in (torch.load(file, weights_only=True), copy.deepcopy(source.state_dict())):
        assert {type(tensor) for tensor in state.values()} == {torch.Tensor}
        target.load_state_dict(state)
        assert torch.equal(target(X), source(X))


@pytest.mark.parametrize("assign", [True, False])
def test_a_stock_model_takes_floats_and_refuses_mxfp4(assign):
    stock, source = mlp(1), convert(mlp(0))
    stock.load_state_dict(source.state_dict(), assign=assign)
    assert {type(parameter) for parameter in stock.parameters()} == {torch.nn.Parameter}
    assert torch.equal(stock(X), mlp(0)(X))
    assert torch.equal(convert(stock)(X), source(X))
    state = convert(mlp(0), weights="mxfp4").state_dict()
    with pytest.raises(RuntimeError, match=r"size mismatch for 0\.weight"):
        mlp(1).load_state_dict(state, strict=False, assign=assign)
    with pytest.raises(RuntimeError, match=r"0\.weight: it is mxfp4"):
        source.load_state_dict(state, strict=False, assign=assign)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"tilemul": 3}, "version 3"), ({"format": "q9"}, "'q9'"), ({"quantize_a": "x"}, "'x'")],
)
def test_the_header_is_written_and_checked(change, message):
    layer = Linear(32, 4, weights="mxfp4", quantize_a="int8")
    state = layer.state_dict()
    header = json.loads(bytes(state["weight"]))
    assert header == {"tilemul": 2, "format": "mxfp4", "quantize_a": "int8"}
    state["weight"] = torch.tensor(list(json.dumps(header | change).encode()), dtype=torch.uint8)
    with pytest.raises(RuntimeError, match=f"{message}.*upgrade"):
        layer.load_state_dict(state)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory in /proc")
def test_saving_needs_one_shard_beyond_the_model(tmp_path):
    code = f"""
        import re, pathlib, transformers, tilemul.torch
        def megabytes(field):
            status = pathlib.Path("/proc/self/status").read_text()
            return int(re.search(field + r":\\s*(\\d+)", status)[1]) >> 10
        def model_of(layers):
            config = transformers.LlamaConfig(
                vocab_size=99, hidden_size=512, intermediate_size=2048, num_hidden_layers=layers)
            return tilemul.torch.convert(transformers.LlamaForCausalLM(config))
        model_of(1).save_pretrained("{tmp_path}/imports", max_shard_size="16MB")
        model = model_of(8)  # 128 MB
        pathlib.Path("/proc/self/clear_refs").write_text("5")
        before = megabytes("VmRSS")
        state = model.state_dict()
        print(megabytes("VmHWM") - before)
        model.save_pretrained("{tmp_path}/model", max_shard_size="16MB")
        print(megabytes("VmHWM") - before)
    """
    # Otherwise glibc keeps some of what is freed.
    environment = {**os.environ, "MALLOC_MMAP_THRESHOLD_": "65536"}
    for_the_dict, for_saving = map(int, run_python(code, env=environment).split())
    assert for_the_dict <= 2
    assert for_saving <= 20
