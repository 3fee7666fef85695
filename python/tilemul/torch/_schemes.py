"""Reads what other libraries' `quantization_config` says, and refuses what we cannot run exactly.

The tensors tell which layers are quantised and how, so lists of layers are never read. What they
cannot tell is gathered here. Schemes for activations and the KV cache are passed over: those round
values that we keep as they are, and change no weight.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, NamedTuple

Stated = Mapping[str, Any]
Block = tuple[int, int]  # the rows and the columns that share a scale


class Scheme(NamedTuple):
    packing: Literal["rows", "gptq", "awq"] = "rows"  # the first keeps a weight's [N, K]
    blocks: frozenset[Block] = frozenset()  # all that the config names
    # GPTQ's first version stores zero points less 1: each on its own, or each int32 as a whole.
    zeros_less_one: Literal["no", "fields", "words"] = "no"


def scheme_of(stated: Stated) -> Scheme:
    """Takes a config whose method is in METHODS."""
    return METHODS[method_of(stated)](stated)


def method_of(stated: Stated) -> str:
    method = stated.get("quant_method")
    return str(getattr(method, "value", method)).lower()


def _require(stated: Stated, field: str, known: Collection[Any]) -> None:
    """An absent field has its library's default, which we always take."""
    value = stated.get(field)
    if value is not None and (value.lower() if isinstance(value, str) else value) not in known:
        takes = f", only {', '.join(map(repr, known))}" if known else ""
        raise ValueError(f"its {field} is {value!r}, which tilemul cannot run{takes}")


def _forbid(stated: Stated, *fields: str) -> None:
    for field in fields:
        if stated.get(field):
            _require(stated, field, ())


def _blocks_in(*entries: Stated) -> frozenset[Block]:
    blocks = {(1, x["group_size"]) for x in entries if (x.get("group_size") or 0) > 0}
    for field in ("block_structure", "weight_block_size"):
        blocks |= {
            (x[field][0], x[field][1]) for x in entries if isinstance(x.get(field), (list, tuple))
        }
    return frozenset(blocks)


def _with_overrides(stated: Stated) -> list[Stated]:
    """GPTQModel's config may differ from layer to layer."""
    entries = [stated, *filter(None, (stated.get("dynamic") or {}).values())]
    for entry in entries:
        _forbid(entry, "rotation", "adapter", "is_marlin_format")
        _require(entry, "pack_dtype", ("int32",))
    return entries


def _gptq(stated: Stated) -> Scheme:
    entries = _with_overrides(stated)
    version = str(stated.get("checkpoint_format") or stated.get("format") or "gptq").lower()
    _require({"checkpoint_format": version}, "checkpoint_format", ("gptq", "gptq_v2"))
    for entry in entries:
        _require(entry, "bits", (4, 8))
    if version == "gptq_v2":
        return Scheme("gptq", _blocks_in(*entries))
    borrows = "gptqmodel" in str((stated.get("meta") or {}).get("quantizer"))
    return Scheme("gptq", _blocks_in(*entries), "words" if borrows else "fields")


def _awq(stated: Stated) -> Scheme:
    entries = _with_overrides(stated)
    for entry in entries:
        _require(entry, "bits", (4,))
        for field in ("version", "format", "checkpoint_format"):
            _require(entry, field, ("gemm",))
    if stated.get("backend") == "llm-awq":
        _forbid(stated, "backend")
    return Scheme("awq", _blocks_in(*entries))


def _fp8(stated: Stated) -> Scheme:
    _require(stated, "fmt", ("e4m3",))
    _require(stated, "expert_dtype", ("fp8",))
    _forbid(stated, "weight_scale_semantics")  # GPTQModel's, whose `weight_scale_inv` divides
    return Scheme("rows", _blocks_in(stated))


_COMPRESSIONS = (
    "pack-quantized", "int-quantized", "float-quantized", "naive-quantized", "mixed-precision",
    "nvfp4-pack-quantized", "mxfp4-pack-quantized", "mxfp8-quantized",
)  # fmt: skip


def _compressed_tensors(stated: Stated) -> Scheme:
    _forbid(stated, "moe_sparsity_config")
    sparsity = (stated.get("sparsity_config") or {}).get("format")
    _require({"sparsity_config": sparsity}, "sparsity_config", ("dense",))
    # A rotation that was folded into the weights is done with. The others act on every input.
    for transform in ((stated.get("transform_config") or {}).get("config_groups") or {}).values():
        for use in transform.get("apply", ()):
            if use.get("location") not in ("weight_input", "weight_output"):
                what = f"{transform.get('type')} at {use.get('location')}"
                _forbid({"transform_config": what}, "transform_config")
    groups = [x for x in (stated.get("config_groups") or {}).values() if isinstance(x, Mapping)]
    groups = [group for group in groups if group.get("weights")]
    for group in groups:
        _require({"format": group.get("format") or stated.get("format")}, "format", _COMPRESSIONS)
        _require(group["weights"], "type", ("int", "float"))
        _require(group["weights"], "num_bits", (4, 8))
    return Scheme("rows", _blocks_in(*(group["weights"] for group in groups)))


_ALGORITHMS = (
    "fp8", "fp8_per_channel_per_token", "fp8_pb_wo", "nvfp4", "w4a16_nvfp4", "w4a8_nvfp4_fp8",
    "w8a16", "mixed_precision",
)  # fmt: skip


def _modelopt(stated: Stated) -> Scheme:
    stated = stated.get("quantization") or stated
    for entry in (stated, *(stated.get("quantized_layers") or {}).values()):
        _require(entry, "quant_algo", _ALGORITHMS)
    return Scheme()


METHODS: dict[str, Callable[[Stated], Scheme]] = {
    "awq": _awq,
    "compressed-tensors": _compressed_tensors,
    "fbgemm_fp8": _fp8,
    "fp8": _fp8,
    "gptq": _gptq,
    "modelopt": _modelopt,
}
