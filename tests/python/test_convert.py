import copy
import gc
import io
import sys
import weakref
from pathlib import Path

import pytest
import torch
import transformers
from models import IDS, X, every_form, llama, mlp
from reference import dequantized, integers
from safetensors.torch import load_file
from torch import nn

import tilemul
from tilemul._compute import MODE_NAMES
from tilemul.torch import Linear, convert


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("pack", [True, False])
def test_a_layer_matches_float64(dtype, pack):
    layer = mlp()[0].to(dtype)
    expected = copy.deepcopy(layer).double()(X.to(dtype).double())
    assert convert(layer, pack=pack) is layer
    assert type(layer) is Linear
    y = layer(X.to(dtype))
    assert y.dtype == dtype
    torch.testing.assert_close(y.double(), expected, rtol=torch.finfo(dtype).eps, atol=1e-6)
    assert layer(X[0, 0].to(dtype)).shape == (64,)
    assert layer(X[:0].to(dtype)).shape == (0, 3, 64)


@pytest.mark.parametrize("pack", [True, False])
def test_mxfp4_layers_use_the_rounded_weights(pack):
    layer = mlp()[0]
    blocks = tilemul.mxfp4.quantize(layer.weight)
    weight = torch.from_numpy(dequantized(blocks.data, blocks.scales))
    convert(layer, weights="mxfp4", pack=pack)
    torch.testing.assert_close(layer(X), (X.double() @ weight.T + layer.bias).float())
    assert torch.equal(layer.weight, weight.float())


def test_a_language_model_with_tied_weights():
    model = llama(tie_word_embeddings=True)
    expected, text = model(IDS).logits, model.generate(IDS, max_new_tokens=8, do_sample=False)
    count = model.num_parameters()
    convert(model)
    assert not [m for m in model.modules() if type(m) is nn.Linear]
    assert model.lm_head.weight is model.model.embed_tokens.weight
    assert (model.num_parameters(), model.dtype) == (count, torch.float32)
    torch.testing.assert_close(model(IDS).logits, expected)
    assert torch.equal(model.generate(IDS, max_new_tokens=8, do_sample=False), text)


@every_form
@pytest.mark.parametrize("compiled", [False, True])
def test_backward_fails_even_where_only_the_weight_is_trained(options, compiled):
    layer = convert(nn.Linear(32, 32, bias=False), **options)
    torch.compiler.reset()
    run = torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer
    head = nn.Linear(32, 1)
    with pytest.raises(RuntimeError, match="tilemul is for inference"):
        head(run(X)).sum().backward()
    layer.requires_grad_(False)
    head(run(X)).sum().backward()
    assert head.weight.grad.abs().sum() > 0


@every_form
def test_compiled_models_give_the_same_bits(options):
    torch.compiler.reset()
    for seed in (0, 1):  # the second reuses the graph, with its own weights
        model = convert(mlp(seed), **options)
        with torch.no_grad():
            assert torch.equal(torch.compile(model, fullgraph=True)(X), model(X))


def test_a_language_model_compiles_whole():
    model = convert(llama(tie_word_embeddings=True))
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(IDS).logits, model(IDS).logits)


def test_the_original_weights_are_released():
    model = mlp()
    original = weakref.ref(model[0].weight.untyped_storage())
    convert(model)
    gc.collect()
    assert original() is None


@pytest.mark.skipif(sys.platform != "linux", reason="reads the mappings in /proc")
@pytest.mark.parametrize("source", ["safetensors", "torch.load"])
def test_a_checkpoints_mapping_is_released(tmp_path, source):
    model = llama(tie_word_embeddings=True)
    expected = model(IDS).logits
    if source == "safetensors":
        model.save_pretrained(tmp_path)
        state = load_file(tmp_path / "model.safetensors")
    else:
        torch.save(model.state_dict(), tmp_path / "model.pt")
        state = torch.load(tmp_path / "model.pt", mmap=True)
    model.load_state_dict(state, assign=True, strict=False)
    model.tie_weights()
    del state
    assert str(tmp_path) in Path("/proc/self/maps").read_text()
    convert(model)
    gc.collect()
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    torch.testing.assert_close(model(IDS).logits, expected)


def test_modules_that_read_the_weight_keep_working():
    torch.manual_seed(0)
    encoder = nn.TransformerEncoder(
        nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), 2
    ).eval()
    config = transformers.T5Config(vocab_size=99, d_model=32, d_ff=64, d_kv=8, num_layers=1)
    t5 = transformers.T5EncoderModel(config).eval()
    with torch.no_grad():
        expected = encoder(X), t5(IDS)[0]
        with pytest.warns(UserWarning, match=r"MultiheadAttention.*layers\.0\.self_attn\.out_proj"):
            convert(encoder)
        convert(t5)
        with torch.profiler.profile() as profile:
            torch.testing.assert_close((encoder(X), t5(IDS)[0]), expected)
    assert "tilemul::expand" not in [event.name for event in profile.events()]


def test_the_weight_reads_as_before_and_refuses_writes():
    layer = mlp()[0]
    before = layer.weight.detach().clone()
    weight = convert(layer).weight
    assert isinstance(weight, nn.Parameter)
    assert (weight.shape, weight.dtype) == (before.shape, before.dtype)
    assert torch.equal(weight.T[3], before.T[3])
    assert weight.tolist() == before.tolist()
    assert torch.equal(nn.functional.linear(X, weight, layer.bias), layer(X))
    torch.testing.assert_close(tilemul.matmul(X, weight, trans_b=True), X @ before.T)
    for write in (nn.init.zeros_, lambda w: w.data.mul_(2), lambda w: w.__setitem__(0, 1.0)):
        with torch.no_grad(), pytest.raises(TypeError, match="cannot be changed in place"):
            write(weight)
    layer.weight = nn.Parameter(2 * before)
    torch.testing.assert_close(layer(X), X @ (2 * before).T + layer.bias)


def test_overlapping_weights_stay_tied_and_slices_side_by_side_are_packed():
    fused = torch.from_numpy(integers((96, 32)))  # in memory that convert leaves
    model = nn.ModuleList([nn.Linear(32, 32, bias=False) for _ in range(3)])
    for layer, first in zip(model, (0, 16, 64), strict=True):
        layer.weight = nn.Parameter(fused[first : first + 32])
    convert(model)
    assert ["packed" in repr(layer) for layer in model] == [False, False, True]
    assert model[0].weight.data_ptr() != fused.data_ptr()
    fused[16:32] = 0
    model[0].weight.data[16:] = 0
    for layer, first in zip(model, (0, 16, 64), strict=True):
        torch.testing.assert_close(layer(X), X @ fused[first : first + 32].T)


def test_what_is_left_is_named_with_its_reason():
    class Scaled(nn.Linear):
        pass

    shared = nn.Linear(32, 32)
    model = nn.ModuleDict({
        "custom": Scaled(32, 4), "wide": nn.Linear(32, 4).double(), "odd": nn.Linear(33, 4),
        "absent": nn.Linear(32, 4, device="meta"), "head": nn.Linear(32, 4),
        "table": nn.Embedding(4, 32), "skipped": nn.Linear(32, 4), "once": shared, "twice": shared,
    })  # fmt: skip
    model.head.weight = model.table.weight
    with pytest.warns(UserWarning, match="did not fully convert") as caught:
        convert(model, weights="mxfp4", filter=lambda name, layer: name != "skipped")
    assert str(caught[0].message).splitlines()[1:] == [
        "  6.5% of the bytes, left as they are, since they are of the subclass Scaled: custom",
        "  12.9% of the bytes, left as they are, since their weights are torch.float64: wide",
        "  6.7% of the bytes, not quantised, since in_features is no multiple of 32: odd",
        "  6.5% of the bytes, left as they are, since they are on meta: absent",
        "  6.5% of the bytes, not quantised, since their weights are tied: head",
        "  6.5% of the bytes, left as they are, since Embedding only looks rows up: table.weight",
    ]
    assert [name for name in model if type(model[name]) is Linear] == [
        "odd",
        "head",
        "once",
        "twice",
    ]
    assert "mxfp4" in repr(model.twice)


def test_large_weights_of_other_modules_are_named_with_their_share():
    sizes = {"hidden_size": 64, "intermediate_size": 64, "intermediate_size_mlp": 64}
    config = transformers.Llama4TextConfig(
        vocab_size=99, num_hidden_layers=1, num_attention_heads=2, num_key_value_heads=2,
        head_dim=32, num_local_experts=4, **sizes,
    )  # fmt: skip
    model = transformers.Llama4ForCausalLM(config)  # whose experts have an interface of their own
    kind, names = "Llama4TextExperts", ("experts.gate_up_proj", "experts.down_proj")
    left = {name: p.numel() for name, p in model.named_parameters() if name.endswith(names)}
    share = sum(left.values()) / model.num_parameters()
    with pytest.warns(UserWarning, match="did not fully convert") as caught:
        convert(model, weights="mxfp4")
    (line,) = (line for line in str(caught[0].message).splitlines() if kind in line)
    assert line.startswith(f"  {share:.1%} of the bytes")
    assert sorted(line.rpartition(": ")[2].split(", ")) == sorted(left)


@pytest.mark.filterwarnings("error:tilemul")
def test_embeddings_alone_are_no_cause_for_a_warning():
    assert type(convert(llama(), weights="mxfp4").lm_head) is Linear


def test_a_second_conversion_adds_what_it_asks_for():
    expected = convert(mlp(), weights="mxfp4", quantize_a="int8")
    for first in ({}, {"pack": False}, {"weights": "mxfp4"}):
        model = convert(convert(mlp(), **first), weights="mxfp4", quantize_a="int8")
        assert repr(convert(model, pack=False)) == repr(expected)
        assert torch.equal(model(X), expected(X))


@pytest.fixture
def modes_of(monkeypatch):
    """The quantize_a that each layer passes to the library. On most CPUs, results cannot tell."""

    def run(model):
        seen, multiply = [], tilemul._core.multiply

        def spy(*arguments):
            seen.append(MODE_NAMES[arguments[4][7]])
            return multiply(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(tilemul._core, "multiply", spy)
            model(X)
        return seen

    return run


@pytest.mark.parametrize("options", [{}, {"pack": False}, {"weights": "mxfp4"}])
def test_auto_goes_with_any_weights_and_stays(options, modes_of):
    model = convert(mlp(), **options)
    expected = model(X)
    assert modes_of(model) == ["none", "none"]
    convert(model, quantize_a="auto", **options)
    torch.testing.assert_close(model(X), expected, rtol=0, atol=0.01)
    built = Linear(32, 4, quantize_a="auto", **options)
    assert modes_of(built) == ["auto"]
    built.weight = nn.Parameter(torch.ones(4, 32))
    assert modes_of(built) == ["auto"]
    for again in ({}, {"weights": "mxfp4"}):
        assert modes_of(convert(model, **again)) == ["auto", "auto"]


@pytest.mark.filterwarnings("ignore:tilemul did not fully convert")
@pytest.mark.parametrize(("mode", "of_floats"), [("auto", "auto"), ("int8", "none")])
def test_layers_that_stay_floats_take_only_auto(mode, of_floats, modes_of):
    model = nn.Sequential(nn.Linear(32, 5), nn.Linear(5, 2))
    assert modes_of(convert(model, weights="mxfp4", quantize_a=mode)) == [mode, of_floats]


def test_bad_options_change_nothing():
    model = mlp()
    with pytest.raises(ValueError, match="'int4'"):
        convert(model, weights="int4")
    with pytest.raises(ValueError, match="needs weights='mxfp4'"):
        convert(model, quantize_a="int8")
    assert type(model[0]) is nn.Linear


def test_hooks_stay_and_a_second_conversion_is_harmless():
    model, seen = mlp(), []
    model[0].register_forward_hook(lambda *arguments: seen.append(True))
    expected = convert(model)(X)
    assert torch.equal(convert(model)(X), expected)
    assert len(seen) == 2


@every_form
def test_copies_and_casts(options):
    model = convert(mlp(), **options)
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    expected = model(X)
    duplicates = [copy.deepcopy(model), torch.load(file, weights_only=False)]
    description = repr(model)
    assert repr(model.to("cpu").bfloat16()) == description.replace("float32", "bfloat16")
    torch.testing.assert_close(model(X.bfloat16()), expected.bfloat16(), rtol=0.05, atol=0.02)
    del model
    gc.collect()
    for duplicate in duplicates:
        assert repr(duplicate) == description
        assert torch.equal(duplicate(X), expected)


def test_under_inference_mode_and_autocast():
    with torch.inference_mode():
        model = convert(mlp())
        expected = model(X)
    with torch.no_grad(), torch.autocast("cpu"):
        y = model(X)
        assert torch.equal(
            nn.functional.linear(X, model[0].weight, bias=model[0].bias), model[0](X)
        )
    assert y.dtype == torch.bfloat16
    torch.testing.assert_close(y.float(), expected, rtol=0.02, atol=0.01)
