"""gpt-oss, on a tiny checkpoint."""

import json

import pytest
import torch
import transformers
from reference import dequantized
from safetensors.torch import save_file

from tilemul.torch import Experts, Linear, from_pretrained

IDS = torch.arange(20).view(2, 10)
EXPERTS = "model.layers.0.mlp.experts"


def tiny_config():
    return transformers.GptOssConfig(
        vocab_size=99, hidden_size=64, intermediate_size=96, num_hidden_layers=2, head_dim=16,
        num_attention_heads=4, num_key_value_heads=2, num_local_experts=4, num_experts_per_tok=2,
        sliding_window=4, dtype=torch.bfloat16,
    )  # fmt: skip


@pytest.fixture
def tensors():
    torch.manual_seed(0)
    found = {}
    for name, parameter in transformers.GptOssForCausalLM(tiny_config()).named_parameters():
        if name.endswith(("gate_up_proj", "down_proj")):
            experts, depth, rows = parameter.shape
            blocks = (experts, rows, depth // 32)
            found[f"{name}_blocks"] = torch.randint(256, (*blocks, 16), dtype=torch.uint8)
            # Large enough that the activation's clamps act.
            found[f"{name}_scales"] = torch.randint(122, 126, blocks, dtype=torch.uint8)
        else:
            found[name] = (torch.randn(parameter.shape) * 0.1 + ("norm" in name)).bfloat16()
    return found


def write(folder, tensors):
    """In two shards, which part each weight's blocks from its scales."""
    config = tiny_config()
    config.quantization_config = {"quant_method": "mxfp4"}
    config.save_pretrained(folder)
    files = {name: f"model-{int('scales' in name)}.safetensors" for name in tensors}
    for file in set(files.values()):
        shard = {name: tensor for name, tensor in tensors.items() if files[name] == file}
        save_file(shard, folder / file, {"format": "pt"})
    index = {"metadata": {}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


def stock(folder):
    expanded = transformers.Mxfp4Config(dequantize=True)
    return transformers.AutoModelForCausalLM.from_pretrained(folder, quantization_config=expanded)


def error_of(logits, exact):
    return ((logits.float() - exact).norm(dim=-1) / exact.norm(dim=-1)).median()


@pytest.mark.parametrize("pack", [True, False])
def test_float32_matches_stock_transformers(tmp_path, tensors, pack):
    model = from_pretrained(write(tmp_path, tensors), dtype=torch.float32, pack=pack)
    assert type(model.get_submodule(EXPERTS)) is Experts
    assert type(model.lm_head) is Linear
    assert not model.training
    original = stock(tmp_path).float()
    torch.testing.assert_close(model(IDS).logits, original(IDS).logits, rtol=1e-4, atol=1e-4)
    options = {"max_new_tokens": 6, "do_sample": False}
    assert torch.equal(model.generate(IDS, **options), original.generate(IDS, **options))


@torch.no_grad()
def test_bf16_is_as_near_as_stock_transformers(tmp_path, tensors, capsys):
    model = from_pretrained(write(tmp_path, tensors))
    assert "100%" in capsys.readouterr().err
    assert model.dtype == torch.bfloat16
    rounded, exact = stock(tmp_path)(IDS).logits, stock(tmp_path).float()(IDS).logits
    assert error_of(model(IDS).logits, exact) < 1.25 * error_of(rounded, exact)
    quantized = from_pretrained(tmp_path, quantize_a="int8", progress=False)(IDS).logits
    assert not torch.equal(quantized, model(IDS).logits)
    assert error_of(quantized, exact) < 0.05


def test_the_state_is_the_checkpoint_and_saves_again(tmp_path, tensors):
    model = from_pretrained(write(tmp_path, tensors), progress=False)
    torch.testing.assert_close(dict(model.state_dict()), tensors, rtol=0, atol=0)
    model.save_pretrained(tmp_path / "again")
    assert torch.equal(from_pretrained(tmp_path / "again")(IDS).logits, model(IDS).logits)
    assert torch.equal(stock(tmp_path / "again")(IDS).logits, stock(tmp_path)(IDS).logits)


def test_the_experts_mode_is_saved(tmp_path, tensors):
    model = from_pretrained(write(tmp_path, tensors), quantize_a="int8", progress=False)
    model.save_pretrained(tmp_path / "again")
    for load in (from_pretrained, transformers.AutoModelForCausalLM.from_pretrained):
        assert torch.equal(load(tmp_path / "again")(IDS).logits, model(IDS).logits)


def test_experts_alone_eager_and_compiled(tensors):
    state = {k.removeprefix(f"{EXPERTS}."): v for k, v in tensors.items() if k.startswith(EXPERTS)}
    experts = Experts(4, 64, 96)
    experts.load_state_dict(state)
    with torch.device("meta"):
        assigned = Experts(4, 64, 96)
    assigned.load_state_dict(state, assign=True)
    original = transformers.models.gpt_oss.modeling_gpt_oss.GptOssExperts(tiny_config())
    for name in ("gate_up_proj", "down_proj"):
        values = dequantized(state.pop(f"{name}_blocks"), state.pop(f"{name}_scales"))
        state[name] = torch.from_numpy(values).mT
    original.load_state_dict(state)
    inputs = torch.randn(5, 64), torch.rand(5, 4).topk(2).indices, torch.rand(5, 2)
    expected = original(*inputs)
    torch.testing.assert_close(experts(*inputs), expected, rtol=1e-4, atol=1e-4)
    assert torch.equal(assigned(*inputs), experts(*inputs))
    compiled = torch.compile(experts, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(*inputs), expected, rtol=1e-4, atol=1e-4)
    with pytest.raises(ValueError, match=r"must be \[5, k\]"):
        experts(inputs[0], inputs[1], torch.rand(5, 4))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (f"{EXPERTS}.gate_up_proj_scales", None, "gate_up_proj: it has no _scales"),
        ("model.norm.weight", None, r"lacks.*model\.norm\.weight"),
        (f"{EXPERTS}.down_proj_scales", lambda t: t[:2], "down_proj: .*scales must be"),
        (f"{EXPERTS}.down_proj_scales", lambda t: t.float(), "scales is float32"),
    ],
)
def test_a_damaged_checkpoint_names_the_tensor(tmp_path, tensors, name, change, message):
    tensor = tensors.pop(name)
    if change:
        tensors[name] = change(tensor)
    with pytest.raises(ValueError, match=message):
        from_pretrained(write(tmp_path, tensors), progress=False)


def test_the_callers_modes_do_not_reach_the_model(tmp_path, tensors):
    expected = from_pretrained(write(tmp_path, tensors), progress=False)(IDS).logits
    with torch.inference_mode(), torch.device("meta"):
        model = from_pretrained(tmp_path, dtype="auto", progress=False)
    assert torch.equal(model(IDS).logits, expected)


def test_nothing_is_ignored_silently(tmp_path, tensors):
    tensors["model.layers.2.mlp.router.bias"] = torch.zeros(4)
    with pytest.warns(UserWarning, match=r"no place.*model\.layers\.2\.mlp"):
        from_pretrained(write(tmp_path, tensors), progress=False)
    with pytest.raises(TypeError, match="colour"):
        from_pretrained(tmp_path, colour="red")
    tensors["lm_head.weight"] = tensors["lm_head.weight"][:50]
    with pytest.raises(RuntimeError, match="mismatched"):
        from_pretrained(write(tmp_path, tensors), progress=False)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("strict", [[], ["router"]])
def test_modules_are_kept_in_float32_as_transformers_asks(
    tmp_path, tensors, monkeypatch, dtype, strict
):
    monkeypatch.setattr(transformers.GptOssPreTrainedModel, "_keep_in_fp32_modules_strict", strict)
    model = from_pretrained(write(tmp_path, tensors), dtype=dtype, progress=False)
    for name, parameter in model.named_parameters():
        kept = ("norm" in name and dtype == torch.float16) or ("router" in name and strict)
        assert parameter.dtype == (torch.float32 if kept else dtype), name


def test_a_damaged_folder_names_the_file(tmp_path, tensors):
    with pytest.raises(ValueError, match="is not a folder"):
        from_pretrained(tmp_path / "absent")
    with pytest.raises(ValueError, match=r"config\.json"):
        from_pretrained(tmp_path)
    shard = write(tmp_path, tensors) / "model-0.safetensors"
    shard.write_bytes(shard.read_bytes()[:-100])
    with pytest.raises(ValueError, match=r"model-0\.safetensors cannot be read"):
        from_pretrained(tmp_path)
