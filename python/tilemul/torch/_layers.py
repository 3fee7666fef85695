"""The modules."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, Literal

import torch
from torch import Tensor, nn

from tilemul import mxfp4
from tilemul._compute import MODES, QuantizeA
from tilemul._torch.library import FLOATS
from tilemul._types import F32, choose
from tilemul.torch import _format
from tilemul.torch._entry import entries_of
from tilemul.torch._lazy import Lazy
from tilemul.torch._rows import autocast_code, mode_for_floats, multiply_rows
from tilemul.torch._weight import DEVICE_TYPES, Weight, as_parameter, is_mxfp4, is_packed

BLOCK = 32


def mode_of(weights: str | None, quantize_a: str | None) -> int:
    """Checks the options that layers and `convert` share, and returns quantize_a's code."""
    if weights not in (None, "mxfp4"):
        raise ValueError(f"weights is {weights!r}, but must be None or 'mxfp4'")
    mode = choose(MODES, quantize_a, "quantize_a")
    if weights is None and mode != mode_for_floats(mode):
        raise ValueError(f"quantize_a is {quantize_a!r}, which needs weights='mxfp4'")
    return mode


class Layer(nn.Module):
    """Saves and loads each Weight as floats, or as _format.py says."""

    _mode: int = 0  # the code of quantize_a

    # Of a layer built on the meta device: whether each weight is to be MXFP4, and to be packed.
    _awaited: Mapping[str, tuple[bool, bool]] = {}

    def _form_of(self, name: str) -> tuple[bool, bool]:
        weight = self._parameters[name]
        if isinstance(weight, Weight):
            return is_mxfp4(weight), is_packed(weight)
        return self._awaited.get(name, (False, False))

    def writes_headers(self) -> bool:
        return any(map(is_mxfp4, self._parameters.values()))

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        for name, weight in self._parameters.items():
            if not isinstance(weight, Weight) or keep_vars:
                continue
            if not is_mxfp4(weight):
                (destination[prefix + name],) = entries_of(weight)
                continue
            del destination[prefix + name]
            if self.writes_headers():
                destination[prefix + name] = _format.header_for(self._mode)
            for suffix, entry in zip(_format.MXFP4_SUFFIXES, entries_of(weight), strict=True):
                destination[prefix + name + suffix] = entry

    def _load_from_state_dict(
        self,
        state_dict: Any,
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        reports = missing_keys, unexpected_keys, error_msgs
        hooks = self._load_state_dict_pre_hooks
        for hook in hooks.values():
            hook(state_dict, prefix, local_metadata, strict, *reports)
        assign = local_metadata.get("assign_to_params_buffers", False)
        own_keys: set[str] = set()
        own_names: set[str] = set()
        for name, weight in list(self._parameters.items()):
            quantized, packed = self._form_of(name)
            if weight is None or not (quantized or packed):
                continue
            keys = [prefix + name + end for end in (_format.MXFP4_SUFFIXES if quantized else [""])]
            own_keys.update(keys)
            own_names.add(name)
            try:
                if _format.is_header(header := state_dict.get(prefix + name)):
                    own_keys.add(prefix + name)
                    _format.mode_in(header)
                    if not quantized:
                        raise ValueError("it is MXFP4, so convert with weights='mxfp4' first")
                if absent := [key for key in keys if key not in state_dict]:
                    missing_keys.extend(absent)
                    continue
                new = reloaded(weight, [state_dict[key] for key in keys], packed, assign)
            except (TypeError, ValueError) as error:
                error_msgs.append(f"{' and '.join(keys)}: {error}")
                continue
            if isinstance(weight, Weight) and isinstance(new, Weight) and not assign:
                weight.take_values_of(new)
            else:
                self._parameters[name] = new

        # The rest is loaded as usual, with the Weights and the hooks out of sight.
        parameters = self._parameters
        self._parameters = {name: p for name, p in parameters.items() if name not in own_names}
        self._load_state_dict_pre_hooks = OrderedDict()
        try:
            rest = {key: value for key, value in state_dict.items() if key not in own_keys}
            super()._load_from_state_dict(rest, prefix, local_metadata, strict, *reports)
        finally:
            parameters.update(self._parameters)
            self._parameters = parameters
            self._load_state_dict_pre_hooks = hooks


def reloaded(old: Tensor, parts: list[Tensor], packed: bool, assign: bool) -> nn.Parameter:
    device = parts[0].device if assign or old.is_meta else old.device
    parts = [part.materialize() if isinstance(part, Lazy) else part for part in parts]
    parts = [part.detach().to(device if device.type in DEVICE_TYPES else "cpu") for part in parts]
    dtype = old.dtype
    values: Tensor | mxfp4.Tensor
    if len(parts) == 2:
        # Weights that are used in place need memory of their own.
        values = mxfp4.Tensor(*(part.contiguous() if packed else _own(part) for part in parts))
    else:
        dtype = parts[0].dtype if assign else dtype
        values = parts[0].to(dtype)
    if tuple(values.shape) != tuple(old.shape):
        raise ValueError(
            f"size mismatch: {list(values.shape)}, but the layer has {list(old.shape)}"
        )
    return as_parameter(values, dtype, packed, old.requires_grad)


def _own(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


class Linear(Layer, nn.Linear):
    """An `nn.Linear` for inference. `convert` makes them from a model's own.

    Args:
        weights: "mxfp4" rounds the weights to 4 bits. `in_features` must be a multiple of 32.
        quantize_a: As for `matmul`: "auto" with any weights, or "int8" or "mxfp4" with MXFP4 ones.
        pack: Lay the weights out for the kernels. `weight` is then read-only.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        weights: Literal["mxfp4"] | None = None,
        quantize_a: QuantizeA | None = None,
        pack: bool = True,
    ) -> None:
        mode = mode_of(weights, quantize_a)
        super().__init__(in_features, out_features, bias, device, dtype)
        if self.weight.dtype not in FLOATS:
            raise TypeError(
                f"dtype is {self.weight.dtype}, but must be torch.float32, float16 or bfloat16"
            )
        if weights == "mxfp4" and in_features % BLOCK:
            raise ValueError(f"in_features is {in_features}, but MXFP4 needs a multiple of {BLOCK}")
        if self.weight.is_meta:
            self._awaited = {"weight": (weights == "mxfp4", pack)}
        else:
            self.weight = prepared(self.weight, weights == "mxfp4", pack)
        self._mode = mode

    def forward(self, input: Tensor) -> Tensor:
        # Looking parameters up as attributes would take a tenth of a small call.
        parameters = self._parameters
        weight: Tensor | None
        if "weight" in parameters and "bias" in parameters:
            weight, bias = parameters["weight"], parameters["bias"]
        else:  # pruning moves them
            weight, bias = self.weight, self.bias
        assert weight is not None
        return multiply_rows(input, weight, bias, None, self._mode, autocast_code(input))

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight" and not is_mxfp4(value):
            self._mode = mode_for_floats(self._mode)
        super().__setattr__(name, value)

    def extra_repr(self) -> str:
        weight = self.weight
        stored = "mxfp4" if is_mxfp4(weight) else str(weight.dtype).removeprefix("torch.")
        return f"{super().extra_repr()}, tilemul {stored}{', packed' if is_packed(weight) else ''}"


def prepared(weight: Tensor, quantize: bool, pack: bool) -> Tensor:
    if not quantize and not pack:
        return weight
    floats = weight.materialize() if isinstance(weight, Lazy) else weight
    values = mxfp4.quantize(floats) if quantize else floats
    parameter = as_parameter(values, weight.dtype, pack, weight.requires_grad)
    vars(parameter).update({**vars(weight), **vars(parameter)})  # libraries mark parameters
    return parameter


class Experts(Layer):
    """gpt-oss's mixture of experts, on MXFP4 weights. They are zero until a state dict is loaded.

    The state has gpt-oss's names: `gate_up_proj` and `down_proj`, each with `_blocks`, `_scales`
    and `_bias`. The even rows of the first are the gate, and the odd ones the linear part.
    On a GPU it runs one product for each chosen expert, and waits to learn which those are.

    Args:
        alpha, limit: Of the activation, `gate * sigmoid(alpha * gate) * (linear + 1)`, whose
            inputs are first clamped to `limit`.
        quantize_a, pack: As for `Linear`.
    """

    def __init__(
        self,
        num_experts: int,
        hidden_size: int,
        intermediate_size: int,
        *,
        alpha: float = 1.702,
        limit: float = 7.0,
        dtype: torch.dtype | None = None,
        quantize_a: QuantizeA | None = None,
        pack: bool = True,
    ) -> None:
        super().__init__()
        if hidden_size % BLOCK or intermediate_size % BLOCK:
            raise ValueError(
                f"hidden_size is {hidden_size} and intermediate_size is {intermediate_size},"
                f" but MXFP4 needs multiples of {BLOCK}"
            )
        self.num_experts = num_experts
        self.hidden_size = hidden_size
        self.intermediate_size = intermediate_size
        self.alpha = alpha
        self.limit = limit
        self._mode = mode_of("mxfp4", quantize_a)
        dtype = dtype or torch.get_default_dtype()
        self.gate_up_proj_bias = nn.Parameter(
            torch.zeros(num_experts, 2 * intermediate_size, dtype=dtype)
        )
        self.down_proj_bias = nn.Parameter(torch.zeros(num_experts, hidden_size, dtype=dtype))
        on_meta = self.down_proj_bias.is_meta
        if on_meta:
            self._awaited = dict.fromkeys(("gate_up_proj", "down_proj"), (True, pack))

        def zeros(rows: int, depth: int) -> nn.Parameter:
            if on_meta:
                return nn.Parameter(torch.empty(num_experts, rows, depth, dtype=dtype))
            data = torch.zeros(num_experts, rows, depth // 2, dtype=torch.uint8)
            scales = torch.zeros(num_experts, rows, depth // BLOCK, dtype=torch.uint8)
            return as_parameter(mxfp4.Tensor(data, scales), dtype, pack, True)

        self.gate_up_proj = zeros(2 * intermediate_size, hidden_size)
        self.down_proj = zeros(hidden_size, intermediate_size)

    def writes_headers(self) -> bool:
        # With nothing to add, the state is gpt-oss's own, which other libraries read too.
        return self._mode != 0 and super().writes_headers()

    def forward(
        self, hidden_states: Tensor, router_indices: Tensor, routing_weights: Tensor
    ) -> Tensor:
        """Takes [..., hidden_size], and each token's experts and their weights, [tokens, k]."""
        tokens = hidden_states.reshape(-1, self.hidden_size)
        if (
            router_indices.dim() != 2
            or router_indices.shape != routing_weights.shape
            or router_indices.shape[0] != tokens.shape[0]
        ):
            raise ValueError(
                f"router_indices is {list(router_indices.shape)} and routing_weights is"
                f" {list(routing_weights.shape)}, but both must be [{tokens.shape[0]}, k]"
            )
        choices = router_indices.shape[1]
        index = router_indices.reshape(-1)
        rows = tokens.repeat_interleave(choices, dim=0)
        # All between the two products stays in float32.
        both = multiply_rows(
            rows, self.gate_up_proj, self.gate_up_proj_bias, index, self._mode, F32
        )
        gate = both[:, ::2].clamp(max=self.limit)
        linear = both[:, 1::2].clamp(-self.limit, self.limit)
        inner = gate * torch.sigmoid(self.alpha * gate) * (linear + 1)
        outputs = multiply_rows(inner, self.down_proj, self.down_proj_bias, index, self._mode, F32)
        weighted = outputs.view(
            tokens.shape[0], choices, self.hidden_size
        ) * routing_weights.unsqueeze(-1)
        return weighted.sum(dim=1).to(hidden_states.dtype).view(hidden_states.shape)

    def extra_repr(self) -> str:
        return (
            f"num_experts={self.num_experts}, hidden_size={self.hidden_size},"
            f" intermediate_size={self.intermediate_size}, tilemul mxfp4"
        )
