"""Checkpoints that other libraries have quantised stay quantised, or are refused by name."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from models import IDS
from safetensors.torch import load_file, save_file

from tilemul.torch import from_pretrained

SAMPLES = Path(__file__).parent / "data" / "published"
FORMATS = {
    "awq": {"int4"},
    "compressed-tensors-actorder": {"int4"},
    "compressed-tensors-int4": {"int4"},
    "compressed-tensors-mixed": {"int4", "int8", "fp8", "mxfp4"},
    "compressed-tensors-nvfp4": {"nvfp4"},
    "fp8": {"fp8"},
    "gptq-v1": {"int4"},
    "gptq-v2": {"int4", "int8"},
    "modelopt-fp8": {"fp8"},
    "modelopt-nvfp4": {"nvfp4"},
}
ATTENTION, EXPERTS = "model.layers.0.self_attn", "model.layers.0.mlp.experts"

pytestmark = pytest.mark.filterwarnings("error:.*(tilemul|no place)")


def load(folder, **options):
    return from_pretrained(folder, **{"dtype": torch.float32, "progress": False} | options)


def expected(sample):
    return load_file(SAMPLES / sample / "logits.safetensors")["logits"]


def changed(sample, folder, tensors=None, stated=None):
    """A copy in two shards, which part each weight's arrays. `tensors` and `stated` edit it."""
    config = json.loads((SAMPLES / sample / "config.json").read_text())
    state = load_file(SAMPLES / sample / "model.safetensors")
    if stated:
        stated(config["quantization_config"])
    if tensors:
        tensors(state)
    return write(folder, config, state)


def write(folder, config, state):
    (folder / "config.json").write_text(json.dumps(config))
    files = {key: f"model-{number % 2}.safetensors" for number, key in enumerate(sorted(state))}
    for file in set(files.values()):
        shard = {key: x.contiguous() for key, x in state.items() if files[key] == file}
        save_file(shard, folder / file, {"format": "pt"})
    index = {"metadata": {}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


@pytest.mark.parametrize("sample", FORMATS)
@pytest.mark.parametrize("pack", [True, False])
def test_it_matches_its_twin_and_is_saved_again(tmp_path, sample, pack):
    model, report = load(changed(sample, tmp_path), pack=pack, output_loading_info=True)
    assert not any(report.values())
    assert {getattr(x, "format", None) for x in model.parameters()} == FORMATS[sample] | {None}
    torch.testing.assert_close(model(IDS).logits, expected(sample), rtol=1e-5, atol=1e-5)
    assert str(tmp_path) not in Path("/proc/self/maps").read_text() or not pack

    model.save_pretrained(tmp_path / "again", max_shard_size="10KB")
    again = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "again")
    for own, saved in zip(model.parameters(), again.parameters(), strict=True):
        assert torch.equal(own, saved)
    torch.testing.assert_close(again(IDS).logits, expected(sample), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("sample", ["gptq-v1", "compressed-tensors-mixed", "modelopt-nvfp4"])
def test_in_its_own_type_with_rounded_activations(sample):
    model = load(SAMPLES / sample, dtype=None, quantize_a="int8")
    assert model.dtype.itemsize == 2
    size = (SAMPLES / sample / "model.safetensors").stat().st_size
    assert model.get_memory_footprint() < 1.25 * size
    assert (model(IDS).logits - expected(sample)).norm() < 0.03 * expected(sample).norm()


def test_reordered_weights_are_copied_compiled_and_loaded(tmp_path):
    model, other = load(SAMPLES / "gptq-v1"), load(SAMPLES / "gptq-v1")
    logits = model(IDS).logits
    torch.save(model, tmp_path / "model")
    assert torch.equal(torch.load(tmp_path / "model", weights_only=False)(IDS).logits, logits)
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        torch.testing.assert_close(compiled(IDS).logits, logits)
    order = other.state_dict()[f"{EXPERTS}.down_proj_order"]
    order.copy_(order.flip(-1))
    assert not torch.equal(other(IDS).logits, logits)
    other.load_state_dict(model.state_dict())
    assert torch.equal(other(IDS).logits, logits)
    with pytest.raises(ValueError, match="each column once"):
        order.zero_()


def words_of(fields, bits):
    """Packs the first axis. A negative field borrows from the next."""
    shifts = bits * np.arange(32 // bits).reshape(1, -1, 1)
    sums = (fields.reshape(-1, 32 // bits, fields.shape[1]) << shifts).sum(1)
    return torch.from_numpy(sums.astype(np.uint32).view(np.int32))


def gptq(rows, depth, bits, version, seed=0):
    """Random tensors, with shuffled groups of 64 and zero points of 0, and their exact weights."""
    random = np.random.default_rng([seed, rows, depth])
    groups = random.permutation(np.arange(depth) // 64)
    codes = random.integers(1 << bits, size=(depth, rows))
    zeros = random.integers(1 << bits, size=(groups.max() + 1, rows))
    zeros[0, ::3] = 0
    scales = (random.uniform(0.1, 0.4, zeros.shape) / (1 << bits)).astype(np.float16)
    stored = {"v2": zeros, "gptqmodel": zeros - 1, "autogptq": (zeros - 1) % (1 << bits)}[version]
    tensors = {
        "qweight": words_of(codes, bits),
        "qzeros": words_of(stored.T, bits).T,
        "scales": torch.from_numpy(scales),
        "g_idx": torch.from_numpy(groups).int(),
    }
    return tensors, torch.from_numpy(
        (codes - zeros[groups]) * scales[groups].astype(float)
    ).T.float()


def in_gptq(folder, stock, picks, bits=4, version="autogptq"):
    """Quantises the modules of a saved model whose names end in `picks`. Returns the twin."""
    stock.save_pretrained(folder / "twin")
    state, floats = ({**load_file(folder / "twin" / "model.safetensors")} for _ in range(2))
    config = json.loads((folder / "twin" / "config.json").read_text())
    for key in [key for key in state if key.removesuffix(".weight").endswith(picks)]:
        path, is_conv1d = key.removesuffix(".weight"), ".c_" in key
        shape = state.pop(key).shape
        tensors, weight = gptq(*(shape[::-1] if is_conv1d else shape), bits, version, len(state))
        floats[key] = weight.T.contiguous() if is_conv1d else weight.contiguous()
        state |= {f"{path}.{leaf}": x for leaf, x in tensors.items()}
        state.setdefault(f"{path}.bias", torch.zeros(len(weight)))
    save_file({k: x.clone() for k, x in floats.items()}, folder / "twin" / "model.safetensors")
    stated = {"quant_method": "gptq", "bits": bits, "group_size": 64}
    stated |= {"v2": {"checkpoint_format": "gptq_v2"}, "autogptq": {},
               "gptqmodel": {"meta": {"quantizer": ["gptqmodel:7.7.0"]}}}[version]  # fmt: skip
    write(folder, config | {"quantization_config": stated}, state)
    return type(stock).from_pretrained(folder / "twin")


def small(kind, **options):
    torch.manual_seed(0)
    sizes = {"vocab_size": 16, "hidden_size": 96, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(kind, **sizes, **options)
    factory = transformers.AutoModel if "bert" in kind else transformers.AutoModelForCausalLM
    return factory.from_config(config)


def assert_same_weights(model, twin):
    own, theirs = (dict(x.named_parameters(remove_duplicate=False)) for x in (model, twin))
    assert list(own) == list(theirs)
    torch.testing.assert_close({k: x.clone() for k, x in own.items()}, theirs, rtol=0, atol=0)
    torch.testing.assert_close(model(IDS)[0], twin(IDS)[0], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("version", ["autogptq", "gptqmodel", "v2"])
@pytest.mark.parametrize("bits", [4, 8])
def test_gptqs_zero_points_and_a_partial_group(tmp_path, version, bits):
    twin = in_gptq(tmp_path, small("llama", intermediate_size=160), ("_proj",), bits, version)
    assert_same_weights(load(tmp_path), twin)


MOE = {"num_key_value_heads": 2, "num_local_experts": 16, "intermediate_size": 32}


@pytest.mark.parametrize(
    ("kind", "options", "picks", "quantised"),
    [
        ("gpt2", {"n_positions": 8}, ("c_attn", "c_proj", "c_fc"), 4),
        # transformers splits its fused matrix in three.
        ("nomic_bert", {"intermediate_size": 32}, ("Wqkv",), 3),
        # A router is expanded, and an embedding is not. Half of the experts' weights stay floats.
        ("mixtral", MOE, ("w2", "gate", "embed_tokens"), 2),
        ("llama", {"intermediate_size": 32, "tie_word_embeddings": True}, ("embed_tokens",), 1),
    ],
)
def test_weights_go_where_transformers_would_put_them(tmp_path, kind, options, picks, quantised):
    twin = in_gptq(tmp_path, small(kind, **options), picks)
    model = load(tmp_path)
    assert [getattr(x, "format", None) for x in model.parameters()].count("int4") == quantised
    assert_same_weights(model, twin)


def test_fp8_blocks_may_be_partial_and_experts_stacked(tmp_path):
    twin = small("mixtral", **MOE | {"intermediate_size": 160}).eval()
    state = {key: x.clone() for key, x in twin.state_dict().items()}
    for key, weight in twin.named_parameters():
        if "_proj" in key:
            *batch, rows, depth = weight.shape
            state[key] = torch.randn(weight.shape).to(torch.float8_e4m3fn)
            scales = 2.0 ** torch.randint(-6, -2, (*batch, -(-rows // 64), -(-depth // 64)))
            state[f"{key}_scale_inv"] = scales.to(torch.float8_e8m0fnu) if batch else scales
            spread = scales[..., torch.arange(rows) // 64, :][..., torch.arange(depth) // 64]
            weight.data = state[key].float() * spread
    stated = {"quant_method": "fp8", "weight_block_size": [64, 64]}
    write(tmp_path, twin.config.to_dict() | {"quantization_config": stated}, state)
    assert_same_weights(load(tmp_path), twin)


def test_modelopts_older_checkpoints_say_nothing_in_their_config(tmp_path):
    config = json.loads((SAMPLES / "modelopt-nvfp4" / "config.json").read_text())
    del config["quantization_config"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    shutil.copy(SAMPLES / "modelopt-nvfp4" / "model.safetensors", tmp_path)
    torch.testing.assert_close(load(tmp_path)(IDS).logits, expected("modelopt-nvfp4"))


def test_scales_for_the_kv_cache_are_passed_over(tmp_path):
    scales = {f"{ATTENTION}.k_scale": torch.ones(1), f"{ATTENTION}.v_proj.v_scale": torch.ones(1)}
    cache = {"num_bits": 8, "type": "float"}
    sample = "compressed-tensors-mixed"
    changed(sample, tmp_path, lambda x: x.update(scales), lambda x: x.update(kv_cache_scheme=cache))
    torch.testing.assert_close(load(tmp_path)(IDS).logits, expected(sample))


ROTATION = {"config_groups": {"R4": {"type": "hadamard", "apply": [{"location": "input"}]}}}
THREE_BITS = {"group_0": {"weights": {"num_bits": 3, "type": "int"}}}


@pytest.mark.parametrize(
    ("sample", "stated", "message"),
    [
        ("gptq-v1", {"bits": 3}, "is gptq, and its bits is 3"),
        ("gptq-v1", {"checkpoint_format": "marlin"}, "marlin"),
        ("gptq-v1", {"rotation": "hadamard"}, "rotation is 'hadamard'"),
        ("gptq-v1", {"dynamic": {"mlp": {"bits": 2}}}, "bits is 2"),
        ("gptq-v1", {"quant_method": "fp8"}, "names neither GPTQ nor AWQ"),
        ("gptq-v1", {"quant_method": "exl2"}, "is exl2, and transformers lacks that"),
        ("awq", {"version": "GEMV"}, "version is 'GEMV'"),
        ("fp8", {"fmt": "e5m2"}, "e5m2"),
        ("fp8", {"weight_scale_semantics": "inverse"}, "weight_scale_semantics"),
        ("modelopt-nvfp4", {"quant_algo": "NVFP4_AWQ"}, "NVFP4_AWQ"),
        ("compressed-tensors-int4", {"transform_config": ROTATION}, "hadamard at input"),
        ("compressed-tensors-int4", {"sparsity_config": {"format": "sparse-24-bitmask"}}, "sparse"),
        ("compressed-tensors-int4", {"config_groups": THREE_BITS}, "num_bits is 3"),
    ],
)
def test_a_scheme_that_cannot_be_run_exactly_is_refused(tmp_path, sample, stated, message):
    with pytest.raises(ValueError, match=message):
        load(changed(sample, tmp_path, stated=lambda x: x.update(stated)))


def without(prefix):
    return lambda state: [state.pop(key) for key in list(state) if key.startswith(prefix)]


def with_(key, make):
    return lambda state: state.update({key: make(state.get(key))})


@pytest.mark.parametrize(
    ("sample", "edit", "message"),
    [
        ("fp8", without(f"{ATTENTION}.q_proj.weight_s"), "q_proj, it has no weight_scale"),
        ("fp8", without(f"{ATTENTION}.q_proj"), r"lacks.*q_proj"),
        ("fp8", without(f"{EXPERTS}.1.down_proj"), r"down_proj: size mismatch"),
        ("fp8", without(f"{EXPERTS}.1.up_proj"), r"gate_up_proj: .*floats or missing"),
        ("fp8", with_(f"{ATTENTION}.q_proj.weight", lambda x: x.to(torch.float8_e5m2)), "e5m2"),
        ("fp8", with_(f"{ATTENTION}.q_proj.weight", lambda x: x.float()), "has scales, but"),
        (
            "fp8",
            with_(f"{ATTENTION}.q_proj.pre_quant_scale", lambda _: torch.ones(64)),
            "pre_quant",
        ),
        ("fp8", with_(f"{ATTENTION}.q_proj.bias", lambda _: torch.ones(64)), "is not zero"),
        ("fp8", with_(f"{ATTENTION}.q_proj.weight_scale_inv", lambda _: torch.ones(3, 3)), "cover"),
        ("gptq-v1", with_(f"{EXPERTS}.1.up_proj.g_idx", lambda x: x.flip(0)), "g_idx differ"),
        ("gptq-v1", with_(f"{ATTENTION}.q_proj.g_idx", lambda x: x * 2), "groups of one size"),
        ("gptq-v1", with_(f"{ATTENTION}.q_proj.qweight", lambda x: x[:6]), "3 bits"),
    ],
)
def test_tensors_that_make_no_sense_are_named(tmp_path, sample, edit, message):
    with pytest.raises(ValueError, match=message):
        load(changed(sample, tmp_path, edit))
