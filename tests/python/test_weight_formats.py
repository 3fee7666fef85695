"""`convert(weights=...)` in each format, and what tools then report."""

import copy
import pickle

import gguf
import pytest
import torch
import torch.distributed.checkpoint as dcp
import transformers
from models import IDS, X, llama, mlp, twin_of
from torch import nn

import tilemul
from tilemul.torch import Linear, convert, from_pretrained

WIDE = torch.randn(3, 256, generator=torch.Generator().manual_seed(2))


@pytest.mark.parametrize("format", ["q8_0", "q4_0", "q4_k"])
@pytest.mark.parametrize("pack", [True, False])
def test_the_state_holds_ggufs_blocks_and_the_layer_multiplies_by_them(format, pack):
    torch.manual_seed(0)
    layer = nn.Linear(256, 5)
    floats = layer.weight.detach().clone()
    state = convert(layer, weights=format, pack=pack).state_dict()
    blocks = state["weight_blocks"].clone().flatten(1).numpy()
    values = torch.from_numpy(gguf.dequantize(blocks, gguf.GGMLQuantizationType[format.upper()]))
    assert (values - floats).abs().max() < floats.abs().max() / 7
    torch.testing.assert_close(
        layer(WIDE), (WIDE.double() @ values.double().T + layer.bias).float()
    )
    assert layer.weight.nbytes >= blocks.nbytes
    loaded = Linear(256, 5, device="meta", weights=format, pack=pack)
    loaded.load_state_dict(state, assign=True)
    assert torch.equal(loaded(WIDE), layer(WIDE))


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_formats_of_one_size_are_not_taken_for_each_other(tmp_path):
    state, layer = Linear(256, 5, weights="q4_k").state_dict(), Linear(256, 5, weights="q4_0")
    before = layer.weight.clone()
    with pytest.raises(RuntimeError, match="it is q4_k, but the layer holds q4_0"):
        layer.load_state_dict(state)
    del state["weight"]
    with pytest.raises(RuntimeError, match=r"q4_0's are \[\.\.\., N, K/32, 18\]"):
        layer.load_state_dict(state)
    dcp.save(Linear(256, 5, weights="q4_k").state_dict(), checkpoint_id=tmp_path)
    with pytest.raises(dcp.CheckpointException, match="Size mismatch"):
        dcp.load(layer.state_dict(), checkpoint_id=tmp_path)
    assert torch.equal(layer.weight, before)


def test_a_layer_whose_k_does_not_fit_takes_a_larger_format():
    model = nn.Sequential(nn.Linear(256, 96), nn.Linear(96, 40), nn.Linear(40, 8))
    with pytest.warns(UserWarning, match="did not fully convert") as caught:
        convert(model, weights="q4_k", quantize_a="int8")
    assert [line.partition(", ")[2] for line in str(caught[0].message).splitlines()[1:]] == [
        "in q8_0, since in_features is no multiple of 256: 1",
        "not quantised, since in_features is no multiple of 256: 2",
    ]
    assert [repr(layer).split()[-2] for layer in model] == ["q4_k,", "q8_0,", "float32,"]
    with pytest.warns(UserWarning, match="so the layer takes q8_0"):
        assert "q8_0" in repr(Linear(96, 4, weights="q4_k"))


def test_quantised_weights_are_not_rounded_twice():
    model = convert(mlp(), weights="q8_0")
    expected = model(X)
    with pytest.warns(UserWarning, match="left in q8_0"):
        convert(model, weights="mxfp4", quantize_a="mxfp4")
    assert torch.equal(model(X), expected)
    with pytest.raises(ValueError, match=r"needs weights='mxfp4'$"):
        convert(model, weights="q8_0", quantize_a="mxfp4")


def test_a_model_of_several_formats_is_saved(tmp_path):
    model = convert(llama(), weights="q4_0", quantize_a="int8", filter=lambda x, _: "mlp" in x)
    convert(model, weights="q8_0", quantize_a="auto", filter=lambda x, _: "mlp" not in x)
    assert model.config.quantization_config["format"] == "mixed"
    model.save_pretrained(tmp_path)
    for load in (from_pretrained, transformers.AutoModelForCausalLM.from_pretrained):
        assert repr(loaded := load(tmp_path)) == repr(model)
        assert torch.equal(loaded(IDS).logits, model(IDS).logits)


def test_a_tied_embedding_is_quantised_with_its_head(tmp_path):
    model = llama(tie_word_embeddings=True)
    with pytest.warns(UserWarning, match="in q8_0, since their weights are tied: lm_head$"):
        convert(model, weights="q4_0")
    twin = twin_of(model, llama(tie_word_embeddings=True))
    with torch.profiler.profile() as profile:
        assert torch.equal(model.model.embed_tokens(IDS), twin.model.embed_tokens(IDS))
    assert "tilemul::expand" not in [event.name for event in profile.events()]
    torch.testing.assert_close(model(IDS).logits, twin(IDS).logits)
    with pytest.raises(IndexError):
        model(IDS + 90)

    model.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    for same in (model, loaded, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert same.lm_head.weight is same.model.embed_tokens.weight
        assert repr(same) == repr(model)
        assert torch.equal(same(IDS).logits, model(IDS).logits)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(IDS).logits, model(IDS).logits)
    assert model.bfloat16().lm_head.weight is model.model.embed_tokens.weight


@pytest.mark.filterwarnings("ignore:tilemul did not fully convert")
@pytest.mark.parametrize(
    "options", [{"weights": "mxfp4"}, {"weights": "q8_0", "filter": lambda x, _: x != "lm_head"}]
)
def test_a_tied_embedding_stays_floats_for_gpus_and_on_request(options):
    model = convert(llama(tie_word_embeddings=True), **options)
    assert type(model.lm_head.weight) is nn.Parameter
    assert model.lm_head.weight is model.model.embed_tokens.weight


@pytest.mark.parametrize(("format", "bits"), [(None, 32), ("q8_0", 8.5), ("mxfp4", 4.25)])
def test_the_memory_footprint_is_true(format, bits):
    model = llama()
    before, part = model.get_memory_footprint(), model.model.layers[0].mlp
    count = sum(weight.numel() for weight in part.parameters())
    convert(part, weights=format)
    assert model.get_memory_footprint() == before - count * (32 - bits) / 8


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_calls_show_in_the_profiler(mode):
    model, b = convert(mlp(), weights="q8_0"), torch.ones(2, 32, 4)
    with mode(), torch.profiler.profile(record_shapes=True) as profile:
        model(X)
        tilemul.matmul(X, b)
        tilemul.gather_matmul(X[0], b, torch.tensor([0, 1, 0]))
    assert [(x.name, x.input_shapes) for x in profile.events() if "tilemul" in x.name] == [
        ("tilemul.matmul", [[2, 3, 32], [64, 32]]),
        ("tilemul.matmul", [[2, 3, 64], [5, 64]]),
        ("tilemul.matmul", [[2, 3, 32], [2, 32, 4]]),
        ("tilemul.gather_matmul", [[3, 32], [2, 32, 4]]),
    ]
