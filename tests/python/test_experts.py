"""transformers' mixtures of experts, and its Conv1D."""

import copy
import io

import pytest
import torch
import transformers
from models import IDS, twin_of
from torch import nn

import tilemul
from tilemul.torch import convert, from_pretrained

pytestmark = pytest.mark.filterwarnings("ignore:tilemul did not fully convert")

SIZES = {
    "vocab_size": 99, "hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2,
    "initializer_range": 0.1, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2,
}  # fmt: skip
MOE = {**SIZES, "num_key_value_heads": 2, "head_dim": 32, "num_experts_per_tok": 2}
MODELS = {
    "qwen3_moe": {**MOE, "num_experts": 4, "moe_intermediate_size": 96},
    # Transposed and square, with biases, and with the gate interleaved.
    "gpt_oss": {**MOE, "num_local_experts": 4, "intermediate_size": 64},
    # Transposed, with no gate, and with a norm after each expert.
    "ergo": {
        **MOE,
        "num_experts": 4,
        "moe_intermediate_size": 32,
        "intermediate_size": 32,
        "num_dense_blocks": 0,
    },
    "gpt2": {**SIZES, "n_positions": 16},
}
every_model = pytest.mark.parametrize("kind", MODELS)


def made(kind, seed=0):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(kind, **MODELS[kind])
    model = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for parameter in model.parameters():  # biases and norms begin as constants
        parameter += 0.05 * torch.randn_like(parameter)
    return model


def layer_of(model):
    return next(x for name, x in model.named_modules() if name.endswith((".experts", "c_proj")))


def assert_close(model, stock):
    torch.testing.assert_close(model(IDS).logits, stock(IDS).logits, rtol=1e-4, atol=1e-4)


@every_model
@pytest.mark.parametrize("pack", [True, False])
def test_floats_give_what_they_gave(kind, pack):
    model, stock = convert(made(kind), pack=pack), made(kind)
    assert isinstance(layer_of(model), type(layer_of(stock)))
    assert f"tilemul float32{', packed' * pack}" in repr(layer_of(model))
    assert_close(model, stock)
    torch.testing.assert_close(model.state_dict(), stock.state_dict(), rtol=0, atol=0)
    options = {"max_new_tokens": 4, "do_sample": False}
    assert torch.equal(model.generate(IDS, **options), stock.generate(IDS, **options))
    exact = stock(IDS).logits
    errors = (model.bfloat16()(IDS).logits - exact).norm(dim=-1) / exact.norm(dim=-1)
    assert errors.median() < 0.02


@every_model
@pytest.mark.parametrize(("weights", "pack"), [("q8_0", True), ("q4_0", False), ("mxfp4", True)])
def test_quantised_weights_are_grouped_along_k_and_saved(tmp_path, kind, weights, pack):
    model, stock = convert(made(kind), weights=weights, pack=pack), made(kind)
    name = "weight" if kind == "gpt2" else "down_proj"
    floats, is_transposed = getattr(layer_of(stock), name), kind != "qwen3_moe"
    rounded = tilemul.quantized.quantize(floats.mT if is_transposed else floats, weights)
    expected = rounded.dequantize(torch.float32)
    assert torch.equal(getattr(layer_of(model), name), expected.mT if is_transposed else expected)
    assert_close(model, twin_of(model, stock))

    model.save_pretrained(tmp_path, max_shard_size="30KB")
    other = convert(made(kind, seed=1), weights=weights, pack=pack)
    other.load_state_dict(model.state_dict())
    for loaded in (other, from_pretrained(tmp_path, pack=pack, progress=False)):
        assert weights in repr(layer_of(loaded))
        assert torch.equal(loaded(IDS).logits, model(IDS).logits)


@every_model
def test_floats_are_saved_as_stock_transformers_saves_them(tmp_path, kind):
    convert(made(kind)).save_pretrained(tmp_path / "ours")
    made(kind).save_pretrained(tmp_path / "stock")
    for file in ("model.safetensors", "config.json"):
        assert (tmp_path / "ours" / file).read_bytes() == (tmp_path / "stock" / file).read_bytes()


@pytest.mark.parametrize("kind", ["gpt_oss", "gpt2"])
def test_writes_to_a_state_dict_keep_the_orientation(kind):
    model, stock = convert(made(kind)), made(kind, seed=1)
    for key, entry in model.state_dict().items():
        entry.copy_(stock.state_dict()[key])
    assert_close(model, stock)
    model.load_state_dict(made(kind, seed=2).state_dict())
    assert_close(model, made(kind, seed=2))


@pytest.mark.parametrize("kind", ["qwen3_moe", "gpt2"])
def test_a_state_dict_with_only_linear_layers_quantised_loads(kind):
    """As all those of version 1 are."""
    saved = made(kind)
    linear = {name for name, layer in saved.named_modules() if type(layer) is nn.Linear}
    convert(saved, weights="mxfp4", filter=lambda name, _: name in linear)
    model = convert(made(kind, seed=1), weights="mxfp4")
    model.load_state_dict(saved.state_dict())
    assert_close(model, saved)


@pytest.mark.parametrize("kind", ["gpt_oss", "gpt2"])
@pytest.mark.parametrize("options", [{}, {"pack": False}, {"weights": "q4_0"}])
def test_copies_pickles_and_graphs(kind, options):
    model = convert(made(kind), **options)
    torch.save(model, file := io.BytesIO())
    for other in (
        copy.deepcopy(model),
        torch.load(io.BytesIO(file.getvalue()), weights_only=False),
    ):
        assert type(layer_of(other)) is type(layer_of(model))
        assert torch.equal(other(IDS).logits, model(IDS).logits)
    layer = layer_of(model)
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager", dynamic=True)
    for count in (5, 3):
        routes = [] if kind == "gpt2" else [torch.randint(4, (count, 2)), torch.rand(count, 2)]
        inputs = torch.randn(count, 64), *routes
        torch.testing.assert_close(compiled(*inputs), layer(*inputs))


def test_experts_in_another_process_add_nothing():
    stock = layer_of(made("ergo"))
    ours = convert(copy.deepcopy(stock))
    inputs = torch.randn(3, 64), torch.tensor([[0, 4], [4, 4], [3, 1]]), torch.rand(3, 2)
    with pytest.raises(ValueError, match=r"index.* 4"):
        ours(*inputs)
    ours._is_expert_parallel = stock._is_expert_parallel = True
    torch.testing.assert_close(ours(*inputs), stock(*inputs[:2], inputs[2] * (inputs[1] < 4)))
    assert ours(*(x[:0] for x in inputs)).shape == (0, 64)


def test_the_config_does_not_decide_who_runs_the_experts():
    model = made("qwen3_moe")
    sibling = type(model)(model.config).eval()
    before = sibling(IDS).logits
    convert(model)
    assert torch.equal(sibling(IDS).logits, before)
    model.set_experts_implementation("batched_mm")
    for each, calls in ((model, 2), (sibling, 0)):
        with torch.profiler.profile() as profile:
            each(IDS)
        assert [x.name for x in profile.events()].count("tilemul.gather_matmul") == calls


@pytest.mark.parametrize(("kind", "shape"), [("qwen3_moe", (192, 64)), ("gpt2", (64, 64))])
def test_the_filter_sees_a_linear_layer(kind, shape):
    model, seen = made(kind), {}
    path = next(name for name, x in model.named_modules() if x is layer_of(model))

    def filter(name, layer):
        seen[name] = layer.out_features, layer.in_features, float(layer.weight.max()) > 0
        return name != path

    convert(model, filter=filter)
    assert seen[path] == (*shape, True)
    assert "tilemul" not in repr(layer_of(model))


def test_experts_with_a_forward_of_their_own_are_left():
    model = made("qwen3_moe")

    class Doubled(type(layer_of(model))):
        def forward(self, *inputs):
            return 2 * super().forward(*inputs)

    layer_of(model).__class__ = Doubled
    stock = copy.deepcopy(model)
    with pytest.warns(UserWarning, match=r"subclass Doubled: \S+gate_up_proj, \S+down_proj"):
        convert(model)
    assert_close(model, stock)
