"""What all layers share: making their weights, saving them and loading them."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from tilemul import quantized
from tilemul._formats import Form
from tilemul.torch import _format
from tilemul.torch._entry import entries_of
from tilemul.torch._held import Quantized, Storage, from_arrays, shape_of, storage_of
from tilemul.torch._lazy import Lazy
from tilemul.torch._options import mode_for
from tilemul.torch._weight import DEVICE_TYPES, Weight, as_parameter, format_of, is_packed


class Layer(nn.Module):
    """Saves and loads each Weight as floats, or as _format.py says."""

    _mode: int = 0  # the code of quantize_a

    # Of a layer built on the meta device: each weight's format, and whether it is to be packed.
    _awaited: Mapping[str, tuple[str | None, bool]] = {}

    # Whether a state dict may have floats where this layer is quantised, which it then takes. One
    # of version 1 has them for all but linear layers, however its model was converted.
    _takes_floats = False

    @classmethod
    def weights_of(cls, module: Any) -> tuple[tuple[str, ...], bool]:
        """The names of the weights of a module of this kind, and whether they are [..., K, N]."""
        return ("weight",), False

    def formats(self) -> list[str | None]:
        return [format_of(self._parameters.get(name)) for name in self.weights_of(self)[0]]

    def take_mode(self, mode: int) -> None:
        """Keeps the mode that it has unless its weights take this one."""
        if mode and any(mode_for(format, mode) for format in self.formats()):
            self._mode = mode

    def writes_headers(self) -> bool:
        return any(self.formats())

    def _describe_weights(self) -> str:
        weights = [getattr(self, name) for name in self.weights_of(self)[0]]
        kinds = dict.fromkeys(format_of(x) or str(x.dtype).removeprefix("torch.") for x in weights)
        return f"tilemul {' and '.join(kinds)}{', packed' * any(map(is_packed, weights))}"

    def _form_of(self, name: str) -> tuple[Storage | None, bool]:
        weight = self._parameters[name]
        if isinstance(weight, Weight):
            return storage_of(weight.operand()), is_packed(weight)
        format, packed = self._awaited.get(name, (None, False))
        return Storage(Form(format)) if format else None, packed

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        for name, weight in self._parameters.items():
            if not isinstance(weight, Weight) or keep_vars:
                continue
            if storage := storage_of(weight.operand()):
                del destination[prefix + name]
                if self.writes_headers():
                    mode = mode_for(storage.form.format, self._mode)
                    destination[prefix + name] = _format.header_for(storage, mode)
            for array, entry in entries_of(weight).items():
                destination[prefix + name + (array and f"_{array}")] = entry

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
            storage, packed = self._form_of(name)
            if weight is None or not (storage or packed):
                continue
            own_names.add(name)
            key = prefix + name
            keys = {"": key}
            try:
                if _format.is_header(header := state_dict.get(key)):
                    own_keys.add(key)
                    storage = _same_format(_format.read_header(header)[0], storage)
                elif header is not None and self._takes_floats:
                    storage = None
                if storage:
                    keys = {array: f"{key}_{array}" for array in storage.array_names()}
                own_keys.update(keys.values())
                if absent := [each for each in keys.values() if each not in state_dict]:
                    missing_keys.extend(absent)
                    continue
                parts = {array: state_dict[each] for array, each in keys.items()}
                new = _reloaded(weight, storage, parts, packed, assign, self.weights_of(self)[1])
            except (TypeError, ValueError) as error:
                error_msgs.append(f"{' and '.join(keys.values())}: {error}")
                continue
            is_alike = format_of(weight) == format_of(new) and not assign
            if isinstance(weight, Weight) and isinstance(new, Weight) and is_alike:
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


def prepared(weight: Tensor, format: str | None, pack: bool, transposed: bool = False) -> Tensor:
    """A parameter of the same shape, quantised and packed as asked."""
    if not format and not pack:
        return weight
    floats = weight.materialize() if isinstance(weight, Lazy) else weight.detach()
    floats = floats.mT if transposed else floats
    values = quantized.quantize(floats, format) if format else floats
    parameter = as_parameter(values, weight.dtype, pack, weight.requires_grad, transposed)
    vars(parameter).update({**vars(weight), **vars(parameter)})  # libraries mark parameters
    return parameter


def in_place_of(old: Tensor, values: Quantized, pack: bool, transposed: bool) -> nn.Parameter:
    """A parameter like `old`, which may be on the meta device, with these values."""
    *batch, rows, depth = shape_of(values)
    _require_shape(old, (*batch, depth, rows) if transposed else (*batch, rows, depth))
    return as_parameter(values, old.dtype, pack, old.requires_grad, transposed)


def owned(arrays: Mapping[str, Tensor], pack: bool) -> dict[str, Tensor]:
    """What a layer goes on using needs memory of its own. Packing copies all but the order."""
    return {
        name: array.contiguous()
        if pack and name != "order"
        else array.clone(memory_format=torch.contiguous_format)
        for name, array in arrays.items()
    }


def _same_format(stored: Storage, own: Storage | None) -> Storage:
    if own is None or own.form.format != stored.form.format:
        held = own.form.format if own else "floats"
        raise ValueError(
            f"it is {stored.form.format}, but the layer holds {held}: make the model in the way"
            " that the saved one was made"
        )
    return stored


def _reloaded(
    old: Tensor,
    storage: Storage | None,
    parts: dict[str, Tensor],
    pack: bool,
    assign: bool,
    transposed: bool,
) -> nn.Parameter:
    device = next(iter(parts.values())).device if assign or old.is_meta else old.device
    for name, part in parts.items():
        plain = part.materialize() if isinstance(part, Lazy) else part
        parts[name] = plain.detach().to(device if device.type in DEVICE_TYPES else "cpu")
    if storage:
        return in_place_of(old, from_arrays(storage, owned(parts, pack)), pack, transposed)
    values = parts[""] if assign else parts[""].to(old.dtype)
    _require_shape(old, values.shape)
    values = values.mT if transposed else values
    return as_parameter(values, values.dtype, pack, old.requires_grad, transposed)


def _require_shape(old: Tensor, shape: tuple[int, ...]) -> None:
    if tuple(shape) != tuple(old.shape):
        raise ValueError(f"size mismatch: {list(shape)}, but the layer has {list(old.shape)}")
