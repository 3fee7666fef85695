"""Wrote the checkpoints beside it, each with the library that defines its scheme.

The models have random weights. `logits.safetensors` is what each one's twin gives: a stock float32
model with the weights that the same library dequantised. Nothing here imports tilemul.

Usage: python write.py LIBRARY, in an environment that has it. These were used, with PyTorch 2.16
and transformers 5.27:

    compressed_tensors   0.21.0
    activation_order     compressed-tensors 0.12.2, since later ones write no g_idx
    gptqmodel            7.7.0
    autoawq              0.2.9
    modelopt             0.49.0
    fp8                  transformers' own
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file

HERE = Path(__file__).parent
IDS = torch.arange(12).view(2, 6)
SIZES = {
    "vocab_size": 16, "hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2,
    "num_key_value_heads": 1, "head_dim": 32, "initializer_range": 0.1,
}  # fmt: skip
MODELS = {
    "llama": {"intermediate_size": 64},
    "qwen3_moe": {"moe_intermediate_size": 64, "num_experts": 2, "num_experts_per_tok": 2},
    "mixtral": {"intermediate_size": 64, "num_local_experts": 2, "num_experts_per_tok": 2},
}


def made(kind, dtype=torch.bfloat16):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES, **MODELS[kind])
    return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def published(kind, dtype=torch.bfloat16):
    """The config and the tensors as they are on the Hub, with each expert on its own."""
    with tempfile.TemporaryDirectory() as folder:
        made(kind, dtype).save_pretrained(folder)
        tensors = load_file(f"{folder}/model.safetensors")
        return json.loads(Path(folder, "config.json").read_text()), tensors


def matrices(tensors):
    names = [x.removesuffix(".weight") for x in tensors if tensors[x].dim() == 2]
    return [name for name in names if ".layers." in name and not name.endswith(".gate")]


def save(folder, config, tensors):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=1) + "\n")
    tensors = {name: x.detach().contiguous().clone() for name, x in tensors.items()}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def keep(name, config, tensors, dequantised):
    """`dequantised` has the weight of each quantised module."""
    shutil.rmtree(HERE / name, ignore_errors=True)
    save(HERE / name, config, tensors)
    floats = {k: x for k, x in tensors.items() if k.rpartition(".")[0] not in dequantised}
    floats |= {f"{module}.weight": x for module, x in dequantised.items()}
    with tempfile.TemporaryDirectory() as folder:
        save(Path(folder), {k: x for k, x in config.items() if k != "quantization_config"}, floats)
        twin, report = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True
        )
        assert not report["missing_keys"]
        save_file({"logits": twin(IDS).logits.detach()}, HERE / name / "logits.safetensors")


def read(folder):
    return json.loads(Path(folder, "config.json").read_text()), {
        key: x for file in Path(folder).glob("*.safetensors") for key, x in load_file(file).items()
    }


def observed(weight, args):
    """The scales and zero points that a min-max observer gives, and NVFP4's global scale."""
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    rows, columns = {"tensor": weight.shape, "channel": (1, weight.shape[1])}.get(
        args.strategy, args.block_structure or (1, args.group_size)
    )
    blocks = weight.unflatten(1, (-1, columns)).unflatten(0, (-1, rows))
    low, high = blocks.amin((1, 3)), blocks.amax((1, 3))
    if args.strategy == "tensor":
        low, high = low[0], high[0]
    factor = generate_gparam(low.min(), high.max()) if args.strategy == "tensor_group" else None
    return *calculate_qparams(low, high, args, factor), factor


def compressed_tensors():
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.quantization import QuantizationConfig, preset_name_to_scheme

    def scheme(preset, format, target="Linear", **changes):
        made = preset_name_to_scheme(preset, [target])
        made.weights = made.weights.model_copy(update=changes)
        made.format = format
        return made

    packed, floats = "pack-quantized", "float-quantized"
    cases = {
        "int4": ("qwen3_moe", {"": scheme("W4A16_ASYM", packed, group_size=32)}),
        "nvfp4": ("mixtral", {"": scheme("NVFP4", "nvfp4-pack-quantized")}),
        "mixed": ("llama", {
            "q_proj": scheme("W4A16", packed, "re:.*q_proj", group_size=32),
            "k_proj": scheme("W8A16", packed, "re:.*k_proj", symmetric=False, group_size=None,
                             strategy="channel"),
            "v_proj": scheme("W8A8", "int-quantized", "re:.*v_proj"),
            "o_proj": scheme("MXFP4A16", "mxfp4-pack-quantized", "re:.*o_proj"),
            "gate_proj": scheme("FP8", floats, "re:.*gate_proj"),
            "up_proj": scheme("FP8_DYNAMIC", floats, "re:.*up_proj"),
            "down_proj": scheme("FP8_BLOCK", floats, "re:.*down_proj", block_structure=[16, 32]),
        }),
    }  # fmt: skip
    for name, (kind, schemes) in cases.items():
        (config, tensors), twin = published(kind), {}
        for module in matrices(tensors):
            own = next(x for end, x in schemes.items() if module.endswith(end))
            state = {"weight": tensors.pop(f"{module}.weight")}
            scale, zero, factor = observed(state["weight"], own.weights)
            state |= {"weight_scale": scale, "weight_zero_point": zero}
            if factor is not None:
                state |= {"weight_global_scale": factor, "input_global_scale": torch.ones(1)}
            compressor = BaseCompressor.get_value_from_registry(own.format)
            state = compressor.compress(state, own)
            tensors |= {f"{module}.{leaf}": x for leaf, x in state.items()}
            twin[module] = decompressed(compressor, state, own)
        formats = {x.format for x in schemes.values()}
        config["quantization_config"] = QuantizationConfig(
            config_groups={f"group_{n}": x for n, x in enumerate(schemes.values())},
            format=formats.pop() if len(formats) == 1 else "mixed-precision",
            quantization_status="compressed",
            ignore=["lm_head", "re:.*gate$"],
        ).model_dump(mode="json")
        keep(f"compressed-tensors-{name}", config, tensors, twin)


def decompressed(compressor, state, scheme):
    """In float32, since the library otherwise rounds each weight to the type of the scales."""
    from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
    from compressed_tensors.quantization import dequantize

    scale = state["weight_scale"]
    if "weight_global_scale" not in state:
        wide = {"weight_scale": scale.float()} if scale.is_floating_point() else {}
        return compressor.decompress(state | wide, scheme)["weight"].float()
    rows, half = state["weight_packed"].shape
    codes = unpack_fp4_from_uint8(state["weight_packed"], rows, 2 * half, torch.float32)
    factor = state["weight_global_scale"]
    return dequantize(codes, scale.float(), args=scheme.weights, global_scale=factor)


def activation_order():
    from compressed_tensors.compressors import PackedQuantizationCompressor
    from compressed_tensors.quantization import QuantizationConfig, preset_name_to_scheme

    scheme = preset_name_to_scheme("W4A16", ["Linear"])
    args = scheme.weights = scheme.weights.model_copy(
        update={"group_size": 16, "actorder": "group"}
    )
    (config, tensors), twin, compressor = published("llama"), {}, PackedQuantizationCompressor()
    for module in matrices(tensors):
        weight, order = tensors.pop(f"{module}.weight"), torch.randperm(64)
        scale, zero, _ = observed(weight[:, order], args)
        groups = (torch.arange(64, dtype=torch.int32) // 16)[order.argsort()]
        state = compressor.compress_weight(weight, scale, args, zero, groups)
        state |= {"weight_scale": scale, "weight_g_idx": groups}
        tensors |= {f"{module}.{leaf}": x for leaf, x in state.items()}
        twin[module] = compressor.decompress_weight(state | {"weight_scale": scale.float()}, args)
    config["quantization_config"] = QuantizationConfig(
        config_groups={"group_0": scheme}, format="pack-quantized", ignore=["lm_head"],
        quantization_status="compressed",
    ).model_dump(mode="json")  # fmt: skip
    keep("compressed-tensors-actorder", config, tensors, twin)


def gptqmodel():
    os.environ["GPTQMODEL_CPU_WORKERS"] = "2"  # the least that it starts with
    import tokenizers
    from gptqmodel import BACKEND, GPTQModel, QuantizeConfig

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(n): n for n in range(16)}, "0"))
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="0", bos_token="1", eos_token="2"
    )
    eight_bits = {r".*mlp.*": {"bits": 8}}
    cases = {
        "gptq-v1": ("qwen3_moe", {"sym": False, "desc_act": True}),
        "gptq-v2": ("llama", {"sym": False, "format": "gptq_v2", "dynamic": eight_bits}),
    }  # fmt: skip
    for name, (kind, options) in cases.items():
        with tempfile.TemporaryDirectory() as floats, tempfile.TemporaryDirectory() as folder:
            made(kind, torch.float16).save_pretrained(floats)
            tokenizer.save_pretrained(floats)
            settings = QuantizeConfig(bits=4, group_size=32, offload_to_disk=False, **options)
            model = GPTQModel.load(floats, settings, device="cpu")
            ids = torch.randint(3, 16, (8, 1, 64))
            model.quantize([{"input_ids": x, "attention_mask": torch.ones_like(x)} for x in ids])
            model.save(folder)
            twin = {}
            loaded = GPTQModel.load(
                folder, device="cpu", backend=BACKEND.TORCH, dtype=torch.float16
            )
            for path, module in loaded.model.named_modules():
                if hasattr(module, "qweight"):
                    module.scales = module.scales.float()
                    twin[path] = module.dequantize_weight().T.float()
            keep(name, *read(folder), twin)


def autoawq():
    from awq.models._config import AwqConfig
    from awq.modules.linear.gemm import WQLinear_GEMM
    from awq.quantize.quantizer import AwqQuantizer
    from awq.utils.packing_utils import dequantize_gemm

    settings = AwqConfig(q_group_size=32, modules_to_not_convert=["gate"])
    quantizer = object.__new__(AwqQuantizer)  # its own constructor calibrates
    quantizer.group_size, quantizer.zero_point, quantizer.w_bit = 32, True, 4
    (config, tensors), twin = published("mixtral", torch.float16), {}
    for module in matrices(tensors):
        weight, scales, zeros = quantizer.pseudo_quantize_tensor(tensors.pop(f"{module}.weight"))
        linear = torch.nn.Linear(*weight.shape[::-1], bias=False)
        linear.weight.data = weight
        layer = WQLinear_GEMM.from_linear(linear, 4, 32, False, scales.T.contiguous(), zeros.T)
        tensors |= {f"{module}.{leaf}": x for leaf, x in layer.state_dict().items()}
        twin[module] = dequantize_gemm(layer.qweight, layer.qzeros, layer.scales.float(), 4, 32).T
    keep("awq", config | {"quantization_config": settings.to_transformers_dict()}, tensors, twin)


def modelopt():
    torch.jit.script = lambda function: function  # which it asks for, and PyTorch has dropped
    import modelopt.torch.quantization as mtq
    from modelopt.torch.export import export_hf_checkpoint
    from modelopt.torch.quantization.qtensor import FP8QTensor, NVFP4QTensor

    cases = {"nvfp4": ("qwen3_moe", mtq.NVFP4_DEFAULT_CFG), "fp8": ("llama", mtq.FP8_DEFAULT_CFG)}
    for name, (kind, settings) in cases.items():
        model = made(kind)
        model.config.architectures = [type(model).__name__]
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            export_hf_checkpoint(mtq.quantize(model, settings, lambda m: m(IDS)), export_dir=folder)
            (config, tensors), twin = read(folder), {}
            for module in (
                x.removesuffix(".weight_scale") for x in tensors if x.endswith("t_scale")
            ):
                if module.endswith("input_scale"):
                    continue
                data, scale = tensors[f"{module}.weight"], tensors[f"{module}.weight_scale"]
                if name == "fp8":
                    held = FP8QTensor(data.shape, torch.float32, data)
                    twin[module] = held.dequantize(scale=scale)
                    continue
                held = NVFP4QTensor(torch.Size([len(data), 2 * data.shape[1]]), torch.float32, data)
                factor = tensors[f"{module}.weight_scale_2"]
                twin[module] = held.dequantize(
                    scale=scale, double_scale=factor, block_sizes={-1: 16}
                )
            keep(f"modelopt-{name}", config, tensors, twin)


def fp8():
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize
    from transformers.quantizers import AutoHfQuantizer

    settings = transformers.FineGrainedFP8Config(weight_block_size=(32, 32))
    quantizer = AutoHfQuantizer.from_config(settings)
    (config, tensors), twin = published("qwen3_moe"), {}
    for module in matrices(tensors):
        parts = Fp8Quantize(quantizer).convert({f"{module}.weight": tensors[f"{module}.weight"]})
        tensors |= parts
        twin[module] = Fp8Dequantize(quantizer)._dequantize_one(*parts.values(), torch.float32)
    keep("fp8", config | {"quantization_config": settings.to_dict()}, tensors, twin)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
