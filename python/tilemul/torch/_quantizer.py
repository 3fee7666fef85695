"""tilemul in transformers' registry of quantisers. Importing this module registers it.

transformers finds, fetches, renames and reads the tensors. Before it does, each quantised weight of
the model gives way to blank parameters with the names and shapes of its arrays. Afterwards those
become a Weight, and the model is like any that `convert` has made.
"""

import re
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key
from transformers.modeling_utils import load_state_dict
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from tilemul.torch import _format
from tilemul.torch._config import METHOD, record_format
from tilemul.torch._convert import convert_layers
from tilemul.torch._layers import Experts, Linear, reloaded
from tilemul.torch._memory import discard_pages

_ENDINGS = ("", *_format.MXFP4_SUFFIXES)


@register_quantization_config(METHOD)
class TilemulConfig(QuantizationConfigMixin):  # type: ignore[misc]
    """config.json's `quantization_config`. The headers say the same of each weight, and rule."""

    def __init__(
        self, version: int = _format.VERSION, format: str = "mxfp4", **summary: Any
    ) -> None:
        try:
            _format.require_known(version, format)
        except ValueError as error:
            raise ValueError(f"config.json's quantization_config: {error}") from None
        self.quant_method = METHOD
        # tilemul.torch.from_pretrained passes these three.
        self.is_announced = summary.get("is_announced", True)
        self.pack = summary.get("pack", True)
        self.forced_mode = summary.get("forced_mode")


@register_quantizer(METHOD)
class TilemulQuantizer(HfQuantizer):  # type: ignore[misc]
    requires_calibration = True  # it only loads: `convert` quantises
    is_trainable = False

    def is_serializable(self, **options: Any) -> bool:
        return True

    def _process_model_before_weight_loading(
        self, model: Any, checkpoint_files: list[str] | None = None, **options: Any
    ) -> None:
        files = checkpoint_files or []
        # Only there do no two tensors share bytes.
        self._owns_tensors = bool(files) and all(file.endswith(".safetensors") for file in files)
        # Pickles are slow to list, and version 1, which no config announces, never used them.
        is_worth_reading = self._owns_tensors or self.quantization_config.is_announced
        stored = self._stored = _stored_tensors(model, files if is_worth_reading else [])
        self._awaited: dict[str, Tensor] = {}  # a blank of each quantised weight
        for name, module in list(model.named_modules()):
            if type(module).__name__ == "GptOssExperts" and f"{name}.down_proj_blocks" in stored:
                model.set_submodule(name, _experts_for(module))
        for name, blank in list(model.named_parameters()):
            arrays = any(name + suffix in stored for suffix in _format.MXFP4_SUFFIXES)
            if arrays or (_format.is_header(stored.get(name)) and blank.dim() > 1):
                self._await(model, name, stored)

    def _await(self, model: Any, name: str, stored: dict[str, Tensor]) -> None:
        owner, leaf = _place_of(model, name)
        blank = getattr(owner, leaf)
        if type(owner) not in (nn.Linear, Experts) or leaf.endswith("bias"):
            raise ValueError(f"{name} is quantised, but is of neither a linear layer nor experts")
        self._awaited[name] = blank.to(_dtype_for(model, name, blank.dtype))
        delattr(owner, leaf)
        for ending in _ENDINGS:
            if name + ending in stored:
                setattr(owner, leaf + ending, nn.Parameter(stored[name + ending], False))
        if name not in stored:  # there is no header to load, but the model's initialiser looks
            setattr(owner, leaf, blank.data)
        getattr(owner, leaf)._is_hf_initialized = True
        # Some initialisers read the weight's shape, so they stay away unless a bias is missing.
        path = name.removesuffix(leaf)
        owner._is_hf_initialized = all(path + own in stored for own, _ in owner.named_parameters())

    def _process_model_after_weight_loading(self, model: Any, **options: Any) -> Any:
        places = set(getattr(model, "hf_device_map", {}).values())
        if self._awaited and (len(places) > 1 or "disk" in places):
            raise ValueError("tilemul's quantised layers need a device_map with a single device")
        # Left in place, the quantiser would forbid casts and compiling, and both work.
        conversions = getattr(model, "_weight_conversions", None)
        self.remove_quantization_config(model)
        model._weight_conversions = conversions

        loaded = {name: _taken_from(model, name, self._stored) for name in self._awaited}
        # The model outlives the caller's inference mode.
        with torch.inference_mode(False):
            # Each tensor is briefly in memory twice. The floats have the largest, so they go first.
            pack = self.quantization_config.pack
            convert_layers(model, False, 0, pack, self._is_float, self._discard)
            for name in self._awaited:
                try:
                    self._assemble(model, name, loaded.pop(name))
                except (TypeError, ValueError) as error:
                    raise ValueError(f"{model.name_or_path}, {name}: {error}") from error
        record_format(model)
        return model

    def _is_float(self, name: str, layer: nn.Linear) -> bool:
        return f"{name}.weight" not in self._awaited

    def _discard(self, tensor: Tensor) -> None:
        if self._owns_tensors:
            discard_pages(tensor)

    def _assemble(self, model: Any, name: str, loaded: dict[str, Tensor]) -> None:
        config, blank = self.quantization_config, self._awaited[name]
        header = loaded.get("")
        mode = 0 if header is None else _format.mode_in(header)
        for suffix in _format.MXFP4_SUFFIXES:
            if suffix not in loaded:
                raise ValueError(f"it has no {suffix}")
        arrays = [loaded[suffix] for suffix in _format.MXFP4_SUFFIXES]
        weight = reloaded(blank, arrays, config.pack, assign=True)
        for array in arrays:
            self._discard(array)
        owner, leaf = _place_of(model, name)
        if type(owner) is nn.Linear:
            owner.__class__ = Linear
        setattr(owner, leaf, weight)
        owner._mode = mode if config.forced_mode is None else config.forced_mode


def _stored_tensors(model: Any, files: list[str]) -> dict[str, Tensor]:
    """A blank of each tensor in the files, by the name that transformers will give it."""
    conversions = get_model_conversion_mapping(model)
    renamings = [x for x in conversions if isinstance(x, WeightRenaming)]
    converters = [x for x in conversions if isinstance(x, WeightConverter)]
    names = {name + ending: True for name, _ in model.named_parameters() for ending in _ENDINGS}
    stored = {}
    for file in files:
        try:
            blanks = load_state_dict(file, map_location="meta")
        except (OSError, SafetensorError) as error:
            raise ValueError(f"{file} cannot be read: {error}") from error
        for key, blank in blanks.items():
            name, _ = rename_source_key(key, renamings, converters, model.base_model_prefix, names)
            stored[key if name not in names and key in names else name] = blank
    return stored


def _experts_for(stock: Any) -> Experts:
    sizes = stock.num_experts, stock.hidden_size, stock.intermediate_size
    with torch.device("meta"):
        return Experts(*sizes, alpha=stock.alpha, limit=stock.limit, dtype=stock.down_proj.dtype)


def _dtype_for(model: Any, name: str, dtype: torch.dtype) -> torch.dtype:
    """As transformers would load the floats. Some models cast a layer's input to this type."""
    kept = list(model._keep_in_fp32_modules_strict or ())
    if dtype == torch.float16:
        kept += model._keep_in_fp32_modules or ()
    return torch.float32 if any(re.search(x.replace("*", ".*"), name) for x in kept) else dtype


def _place_of(model: nn.Module, name: str) -> tuple[Any, str]:
    path, _, leaf = name.rpartition(".")
    return model.get_submodule(path), leaf


def _taken_from(model: nn.Module, name: str, stored: dict[str, Tensor]) -> dict[str, Tensor]:
    """Removes a weight's stand-ins. Returns those that were loaded, by their endings."""
    owner, leaf = _place_of(model, name)
    loaded: dict[str, Tensor] = {}
    for ending in _ENDINGS:
        if (tensor := getattr(owner, leaf + ending, None)) is None:
            continue
        # transformers leaves a tensor that it could not load as uninitialised memory.
        if isinstance(tensor, nn.Parameter) and getattr(tensor, "_is_hf_initialized", False):
            # Some versions turn even bytes into floats, in modules that are kept in float32.
            loaded[ending] = tensor.to(stored[name + ending].dtype)
        if ending:
            delattr(owner, leaf + ending)
        else:
            setattr(owner, leaf, None)  # which keeps its place among the parameters
    return loaded
