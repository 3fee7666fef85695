"""tilemul in transformers' registry of quantisers. Importing this module registers it.

transformers finds and fetches the files, and loads their floats. Meanwhile the model's quantised
weights are hidden from it. Afterwards they are read, and the model is like any that `convert` has
made.
"""

import re
from typing import Any

import torch
from torch import Tensor, nn
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from tilemul.torch import _format
from tilemul.torch._adopted import adopt, can_be_table, obstacle_to, weights_of
from tilemul.torch._checkpoint import Checkpoint
from tilemul.torch._config import METHOD, MIXED
from tilemul.torch._convert import convert_layers
from tilemul.torch._layer import in_place_of
from tilemul.torch._layers import Experts
from tilemul.torch._memory import discard_pages, trim_heap
from tilemul.torch._schemes import scheme_of
from tilemul.torch._weight import have_same_values


@register_quantization_config(METHOD)
class TilemulConfig(QuantizationConfigMixin):  # type: ignore[misc]
    """config.json's `quantization_config`. The headers say the same of each weight, and rule."""

    def __init__(self, version: int = _format.VERSION, format: str = MIXED, **summary: Any) -> None:
        try:
            _format.require_known(version, format, also=(MIXED,))
        except ValueError as error:
            raise ValueError(f"config.json's quantization_config: {error}") from None
        self.quant_method = METHOD
        # tilemul.torch.from_pretrained passes these.
        self.is_announced = summary.get("is_announced", True)
        self.pack = summary.get("pack", True)
        self.forced_mode = summary.get("forced_mode")
        self.published = summary.get("published")  # another library's config


@register_quantizer(METHOD)
class TilemulQuantizer(HfQuantizer):  # type: ignore[misc]
    requires_calibration = True  # it only loads: `convert` quantises
    is_trainable = False

    def is_serializable(self, **options: Any) -> bool:
        return True

    def _process_model_before_weight_loading(
        self, model: Any, checkpoint_files: list[str] | None = None, **options: Any
    ) -> None:
        config, files = self.quantization_config, checkpoint_files or []
        # Only there do no two tensors share bytes.
        self._owns_tensors = bool(files) and all(file.endswith(".safetensors") for file in files)
        # Pickles are slow to list, and version 1, which no config announces, never used them.
        is_worth_reading = self._owns_tensors or config.is_announced
        scheme = scheme_of(config.published) if config.published else None
        checkpoint = self._checkpoint = Checkpoint(model, files * is_worth_reading, scheme)
        for path, module in list(model.named_modules()):
            is_gpt_oss = type(module).__name__ == "GptOssExperts"
            if is_gpt_oss and checkpoint.is_like_gpt_oss(f"{path}.down_proj"):
                model.set_submodule(path, _experts_for(module))

        # transformers cannot tie what is hidden, so that waits too.
        stored = checkpoint.names()
        ties, among = getattr(model, "all_tied_weights_keys", {}), set(stored)
        self._ties = {name: ties.pop(name) for name in list(ties) if {name, ties[name]} & among}
        absent = [name for name in self._ties if not checkpoint.has(name)]
        self._hidden = {name: _hide(model, name) for name in stored + absent}
        self._ignored = model._keys_to_ignore_on_load_unexpected
        if checkpoint.claimed:
            patterns = [*(self._ignored or ()), checkpoint.pattern_of_claimed()]
            model._keys_to_ignore_on_load_unexpected = set(patterns)

    def _process_model_after_weight_loading(self, model: Any, **options: Any) -> Any:
        checkpoint, pack = self._checkpoint, self.quantization_config.pack
        del self._checkpoint  # which keeps the files mapped
        places = set(getattr(model, "hf_device_map", {}).values())
        if self._hidden and (len(places) > 1 or "disk" in places):
            raise ValueError("tilemul's quantised layers need a device_map with a single device")
        # Left in place, the quantiser would forbid casts and compiling, and both work.
        conversions = getattr(model, "_weight_conversions", None)
        self.remove_quantization_config(model)
        model._weight_conversions = conversions
        model._keys_to_ignore_on_load_unexpected = self._ignored

        device = next((x.device for x in model.parameters()), torch.device("cpu"))
        for name, (blank, order) in reversed(self._hidden.items()):
            owner, leaf = _place_of(model, name)
            setattr(owner, leaf, blank)
            owner._parameters = {own: owner._parameters[own] for own in order}
        # The model outlives the caller's inference mode.
        with torch.inference_mode(False):
            # Each tensor is briefly in memory twice. The floats have the largest, so they go first.
            convert_layers(model, None, 0, pack, when_replaced=self._discard)
            for name in checkpoint.names():
                try:
                    self._install(model, name, checkpoint, device)
                except (TypeError, ValueError) as error:
                    raise ValueError(f"{model.name_or_path}, {name}: {error}") from error
                checkpoint.release()
            for name, source in self._ties.items():
                self._tie(model, name, model.get_parameter(source), checkpoint.has(name))
            convert_layers(model, None, 0, pack, when_replaced=self._discard)
        trim_heap()
        return model

    def _discard(self, tensor: Tensor) -> None:
        if self._owns_tensors:
            discard_pages(tensor)

    def _install(self, model: Any, name: str, checkpoint: Checkpoint, device: torch.device) -> None:
        config = self.quantization_config
        owner, leaf = _place_of(model, name)
        names, transposed = weights_of(owner)
        is_layer = leaf in names and not obstacle_to(owner)
        # Other modules, such as routers, read their weights as floats.
        stays = is_layer or can_be_table(owner, leaf)
        pack = config.pack and is_layer
        values, mode = checkpoint.read(name, transposed, pack)
        blank = getattr(owner, leaf)
        blank = blank.to(_dtype_for(model, name, blank.dtype))
        weight = in_place_of(blank, values, pack, transposed)
        if not stays or weight.device != device:
            moved = (weight.detach() if stays else weight.detach().clone()).to(device)
            weight = nn.Parameter(moved, weight.requires_grad)
        weight._is_hf_initialized = True  # type: ignore[attr-defined]
        setattr(owner, leaf, weight)
        if stays:
            adopt(owner).take_mode(mode if config.forced_mode is None else config.forced_mode)

    def _tie(self, model: Any, name: str, source: Tensor, is_stored: bool) -> None:
        """A checkpoint may hold both weights. If those differ, they stay apart."""
        owner, leaf = _place_of(model, name)
        if is_stored and not have_same_values(getattr(owner, leaf), source):
            return
        setattr(owner, leaf, source)
        if can_be_table(owner, leaf) or (leaf in weights_of(owner)[0] and not obstacle_to(owner)):
            adopt(owner).take_mode(self.quantization_config.forced_mode or 0)


def _hide(model: nn.Module, name: str) -> tuple[Tensor, list[str]]:
    """Returns the parameter, and the order of its module's parameters before it left them."""
    owner, leaf = _place_of(model, name)
    order = list(owner._parameters)
    blank = owner._parameters.pop(leaf)
    setattr(owner, leaf, blank.data)  # the model's initialiser looks for it
    getattr(owner, leaf)._is_hf_initialized = True
    return blank, order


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
