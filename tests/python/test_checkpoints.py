"""What a converted model saves loads again as it was, or not at all."""

import json
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
import transformers
from models import IDS, llama
from reference import run_python
from safetensors.torch import load_file

from tilemul._compute import MODE_NAMES
from tilemul.torch import Linear, convert, from_pretrained

pytestmark = pytest.mark.filterwarnings("ignore:tilemul did not fully convert")

SIZES = {
    "vocab_size": 99, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 1,
    "num_attention_heads": 4, "initializer_range": 0.1,
}  # fmt: skip
WHISPER = {
    "vocab_size": 99, "d_model": 96, "encoder_layers": 1, "decoder_layers": 1, "num_mel_bins": 4,
    "encoder_ffn_dim": 64, "decoder_ffn_dim": 64, "max_source_positions": 4, "pad_token_id": 0,
    "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1,
}  # fmt: skip
TEXT = {"input_ids": IDS}
# transformers renames, stacks or fuses the tensors of Mixtral, GPT-NeoX, NomicBERT and ViT.
MODELS = {
    "LlamaForCausalLM": ({**SIZES, "tie_word_embeddings": True}, TEXT),
    "BertModel": (SIZES, TEXT),
    "MixtralForCausalLM": ({**SIZES, "num_key_value_heads": 2}, TEXT),
    "GPTNeoXForCausalLM": (SIZES, TEXT),
    "NomicBertModel": (SIZES, TEXT),
    "RwkvForCausalLM": ({**SIZES, "num_hidden_layers": 2, "rescale_every": 0}, TEXT),
    "T5EncoderModel": ({"vocab_size": 99, "d_model": 32, "d_ff": 64, "num_layers": 1}, TEXT),
    "ViTForImageClassification": (
        {**SIZES, "image_size": 16}, {"pixel_values": torch.arange(768.0).view(1, 3, 16, 16).sin()}
    ),
    "WhisperForConditionalGeneration": (
        WHISPER,
        {"input_features": torch.arange(64.0).view(2, 4, 8).sin(), "decoder_input_ids": IDS}
    ),
}  # fmt: skip
STORED = Path(__file__).parent / "data" / "models-1"


def made(name):
    kind = getattr(transformers, name)
    torch.manual_seed(0)
    return kind(kind.config_class(**MODELS[name][0])).eval()


def saved_llama(folder, **options):
    model = convert(llama(), weights="mxfp4", **options)
    model.save_pretrained(folder)
    return model


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("mode", ["floats", "none", "int8"])
def test_both_routes_give_back_the_model(tmp_path, name, mode):
    options = {} if mode == "floats" else {"weights": "mxfp4", "quantize_a": mode}
    model, inputs = convert(made(name), **options), MODELS[name][1]
    model.save_pretrained(tmp_path / "first", max_shard_size="20KB")
    ours = from_pretrained(tmp_path / "first", progress=False)
    ours.save_pretrained(tmp_path / "second")
    theirs = type(model).from_pretrained(tmp_path / "second")
    for loaded in (ours, convert(theirs) if mode == "floats" else theirs):
        assert repr(loaded) == repr(model)
        assert torch.equal(loaded(**inputs)[0], model(**inputs)[0])


def test_without_tilemul_loading_fails_and_after_importing_it_works(tmp_path):
    model = saved_llama(tmp_path / "whole")
    part = llama()
    convert(part.model.layers[0].mlp, weights="mxfp4")  # which cannot reach the config
    part.save_pretrained(tmp_path / "part")
    assert torch.equal(from_pretrained(tmp_path / "part")(IDS).logits, part(IDS).logits)
    show = f"""
        load = transformers.AutoModelForCausalLM.from_pretrained
        print(load("{tmp_path}/whole")(torch.tensor({IDS.tolist()})).logits.tolist())
    """
    late = f"""
        import pytest, torch, transformers
        for name in ("whole", "part"):
            with pytest.raises(RuntimeError, match="mismatched"):
                transformers.AutoModelForCausalLM.from_pretrained("{tmp_path}/" + name)
        import tilemul.torch"""
    early = """
        import sys, torch, tilemul.torch
        assert "transformers" not in sys.modules
        import transformers"""
    for imports in (late, early):
        torch.testing.assert_close(
            torch.tensor(json.loads(run_python(imports + show))), model(IDS)[0]
        )


def test_the_config_names_version_format_and_mode(tmp_path):
    saved_llama(tmp_path, quantize_a="int8")
    stated = json.loads((tmp_path / "config.json").read_text())["quantization_config"]
    assert stated == {
        "quant_method": "tilemul",
        "version": 2,
        "format": "mxfp4",
        "quantize_a": "int8",
    }
    plain = from_pretrained(tmp_path, quantize_a="none")
    assert torch.equal(plain(IDS).logits, convert(llama(), weights="mxfp4")(IDS).logits)
    edit_config(tmp_path, quantization_config=stated | {"version": 3})
    for load in (from_pretrained, transformers.AutoModel.from_pretrained):
        with pytest.raises(ValueError, match=r"version 3.*upgrade"):
            load(tmp_path)


def test_auto_is_saved_with_quantised_weights_and_can_be_asked_of_floats(tmp_path):
    def modes_of(model):
        return {MODE_NAMES[layer._mode] for layer in model.modules() if isinstance(layer, Linear)}

    model = saved_llama(tmp_path / "mxfp4", quantize_a="auto")
    assert model.config.quantization_config["quantize_a"] == "auto"
    for load in (from_pretrained, transformers.AutoModelForCausalLM.from_pretrained):
        loaded = load(tmp_path / "mxfp4")
        assert modes_of(loaded) == {"auto"}
        assert torch.equal(loaded(IDS).logits, model(IDS).logits)
    convert(llama(), quantize_a="auto").save_pretrained(tmp_path / "floats")
    assert "quantization_config" not in (tmp_path / "floats" / "config.json").read_text()
    assert modes_of(from_pretrained(tmp_path / "floats")) == {"none"}
    assert modes_of(from_pretrained(tmp_path / "floats", quantize_a="auto")) == {"auto"}


def test_each_layer_keeps_its_own_form_and_mode(tmp_path):
    model = llama()
    convert(model, weights="mxfp4", quantize_a="int8", filter=lambda name, _: "mlp" in name)
    convert(model, weights="mxfp4", filter=lambda name, _: "attn" in name)
    convert(model).save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    assert torch.equal(loaded(IDS).logits, model(IDS).logits)
    base = transformers.AutoModel.from_pretrained(tmp_path)
    assert torch.equal(base(IDS)[0], model.model(IDS)[0])
    assert torch.equal(loaded.half()(IDS).logits, model.half()(IDS).logits)


def test_a_quantised_layer_is_kept_in_float32_too(tmp_path):
    made("T5EncoderModel").save_pretrained(tmp_path / "floats")
    convert(made("T5EncoderModel"), weights="mxfp4").save_pretrained(tmp_path / "mxfp4")
    stock = transformers.T5EncoderModel.from_pretrained(tmp_path / "floats", dtype=torch.float16)
    types = {name: p.dtype for name, p in stock.named_parameters()}
    assert set(types.values()) == {torch.float16, torch.float32}
    loaded = from_pretrained(tmp_path / "mxfp4", dtype=torch.float16)
    assert {name: p.dtype for name, p in loaded.named_parameters()} == types


def test_transformers_options(tmp_path):
    model = saved_llama(tmp_path / "inner")
    loaded, report = from_pretrained(
        tmp_path, subfolder="inner", attn_implementation="eager", use_cache=False, device_map="cpu",
        output_loading_info=True,
    )  # fmt: skip
    assert (loaded.config._attn_implementation, loaded.config.use_cache) == ("eager", False)
    assert not any(report.values())
    torch.testing.assert_close(loaded(IDS).logits, model(IDS).logits)
    assert from_pretrained(tmp_path / "inner", dtype="bfloat16").dtype == torch.bfloat16
    for places in ({"model": "cpu", "lm_head": "disk"}, {"": "disk"}):
        with pytest.raises(ValueError, match="single device"):
            from_pretrained(tmp_path / "inner", device_map=places, offload_folder=tmp_path / "disk")
    llama().save_pretrained(tmp_path / "floats")
    with pytest.raises(ValueError, match=r"none of the weights .* they are floats"):
        from_pretrained(tmp_path / "floats", quantize_a="int8")


def test_weights_in_a_pickle(tmp_path):
    model = convert(llama(), weights="mxfp4")
    model.config.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    for load in (from_pretrained, transformers.AutoModelForCausalLM.from_pretrained):
        assert torch.equal(load(tmp_path)(IDS).logits, model(IDS).logits)


def test_a_repositorys_own_code(tmp_path, monkeypatch):
    monkeypatch.setattr(
        transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "own")
    )
    model = saved_llama(tmp_path)
    (tmp_path / "own.py").write_text(
        "import transformers\n"
        "class OwnConfig(transformers.LlamaConfig): model_type = 'own'\n"
        "class OwnBase(transformers.LlamaModel): config_class = OwnConfig\n"
        "class OwnModel(transformers.LlamaForCausalLM): config_class = OwnConfig\n"
    )
    classes = {"Config": "OwnConfig", "Model": "OwnBase", "ModelForCausalLM": "OwnModel"}
    auto_map = {f"Auto{auto}": f"own.{name}" for auto, name in classes.items()}
    edit_config(tmp_path, model_type="own", architectures=["OwnModel"], auto_map=auto_map)
    with pytest.raises(ValueError, match="trust_remote_code"):
        from_pretrained(tmp_path, trust_remote_code=False)
    loaded = from_pretrained(tmp_path, trust_remote_code=True)
    assert type(loaded).__name__ == "OwnModel"
    assert torch.equal(loaded(IDS).logits, model(IDS).logits)


# The samples in STORED are what the first release saved, and must never be written again.
@pytest.fixture
def outputs():
    return load_file(STORED / "outputs.safetensors")


@pytest.mark.parametrize("name", ["llama", "mixtral", "bert"])
def test_folders_of_version_1_load_and_save_as_version_2(tmp_path, outputs, name):
    model = from_pretrained(STORED / name)
    torch.testing.assert_close(model(IDS)[0], outputs[name])
    model.save_pretrained(tmp_path)
    assert torch.equal(type(model).from_pretrained(tmp_path)(IDS)[0], model(IDS)[0])


@pytest.mark.parametrize("distributed", [False, True])
@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_a_state_dict_of_version_1_loads(tmp_path, outputs, distributed):
    config = transformers.AutoConfig.from_pretrained(STORED / "llama")
    model = convert(transformers.LlamaForCausalLM(config).eval(), weights="mxfp4")
    state = torch.load(STORED / "llama-state.pt")
    if distributed:
        dcp.save(state, checkpoint_id=tmp_path)
        planner = dcp.DefaultLoadPlanner(allow_partial_load=True)
        dcp.load(model.state_dict(), checkpoint_id=tmp_path, planner=planner)
    else:
        model.load_state_dict(state)
    torch.testing.assert_close(model(IDS)[0], outputs["llama"])


def test_a_pickled_model_of_version_1_loads(outputs):
    model = torch.load(STORED / "whole-model.pt", weights_only=False)
    x, choices = torch.eye(32)[:4], torch.tensor([[0], [1], [1], [0]])
    assert [type(layer) for layer in model.mlp] == [Linear] * 3
    torch.testing.assert_close(model.mlp(x), outputs["mlp"])
    torch.testing.assert_close(model.experts(x, choices, torch.ones(4, 1)), outputs["experts"])
    assert b'"int8"' in bytes(model.state_dict()["mlp.2.weight"])
