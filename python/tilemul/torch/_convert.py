"""Turns a model's linear layers into ours."""

import warnings
from collections.abc import Callable
from typing import Literal, TypeVar

import torch
from torch import Tensor, nn

from tilemul._compute import QuantizeA
from tilemul._torch.library import FLOATS, why_unusable
from tilemul.torch._config import record_format
from tilemul.torch._layers import BLOCK, Linear, mode_of, prepared
from tilemul.torch._leftovers import Leftovers
from tilemul.torch._memory import overlapping_groups, release
from tilemul.torch._rows import mode_for_floats
from tilemul.torch._weight import is_mxfp4, is_packed

Model = TypeVar("Model", bound=nn.Module)


def convert(
    model: Model,
    *,
    weights: Literal["mxfp4"] | None = None,
    quantize_a: QuantizeA | None = None,
    pack: bool = True,
    filter: Callable[[str, nn.Linear], bool] | None = None,
) -> Model:
    """Makes each `nn.Linear` of the model a `Linear`, in place, and returns the model.

    The original weights are released. Tied ones stay shared, and are used where they lie. One
    warning names the weights that were left as they are, or not quantised, and says why. A second
    conversion packs or quantises what is not so yet, and undoes nothing.

    Args:
        weights, quantize_a, pack: As for `Linear`.
        filter: Gets each layer's name and the layer, and returns whether to convert it.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}, but must be an nn.Module")
    mode = mode_of(weights, quantize_a)
    if left := convert_layers(model, weights == "mxfp4", mode, pack, filter):
        warnings.warn(left, stacklevel=2)
    return model


def convert_layers(
    model: nn.Module,
    to_mxfp4: bool,
    mode: int,
    pack: bool,
    filter: Callable[[str, nn.Linear], bool] | None = None,
    when_replaced: Callable[[Tensor], None] = lambda weight: None,
) -> str | None:
    """Returns what to tell the user of the weights that it left."""
    layers = [
        (name, module)
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear) and (filter is None or filter(name, module))
    ]
    shared = {id(x) for group in overlapping_groups(model) if len(group) > 1 for x in group}
    leftovers = Leftovers(model)
    released: set[int] = set()
    for name, layer in layers:
        old = layer.weight
        if is_mxfp4(old) or (is_packed(old) and not to_mxfp4):
            if mode != 0:
                layer._mode = mode  # type: ignore[assignment]
            continue
        if reason := _obstacle(layer):
            leftovers.add_layer(name, f"left as they are, since {reason}")
            continue
        tied = id(old) in shared
        quantize = to_mxfp4 and not tied and layer.in_features % BLOCK == 0
        if to_mxfp4 and not quantize:
            cause = "their weights are tied" if tied else f"in_features is no multiple of {BLOCK}"
            leftovers.add_layer(name, f"not quantised, since {cause}")
        weight = prepared(old, quantize, pack and not tied)
        earlier = mode_for_floats(layer._mode) if isinstance(layer, Linear) else 0
        # The module stays the same object, so its hooks and all references to it stay too.
        layer.__class__ = Linear
        layer.weight = weight
        layer._mode = (mode if quantize else mode_for_floats(mode)) or earlier  # type: ignore[assignment]
        if weight is not old and not is_packed(old):
            released.add(old.untyped_storage().data_ptr())
            when_replaced(old)
    if released:
        release(model, released, when_replaced)
    record_format(model)
    return leftovers.text()


def _obstacle(layer: nn.Linear) -> str | None:
    weight = layer.weight
    if type(layer) is nn.modules.linear.NonDynamicallyQuantizableLinear:
        return "nn.MultiheadAttention reads their weights and never calls them"
    if type(layer) not in (nn.Linear, Linear):
        return f"they are of the subclass {type(layer).__name__}"
    if "forward" in vars(layer):
        return "their forward has been replaced"
    is_plain = type(weight) is nn.Parameter and weight.layout == torch.strided
    if not is_plain and not is_packed(weight):
        return "their weights are not plain parameters"
    if place := why_unusable(weight):
        return f"they are on {place}"
    if weight.dtype not in FLOATS:
        return f"their weights are {weight.dtype}"
    return None
