"""Turns a model's linear layers and experts into ours."""

import warnings
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn

from tilemul._compute import QuantizeA
from tilemul._formats import FORMATS
from tilemul._torch.library import FLOATS, why_unusable
from tilemul.torch._adopted import Table, adopt, as_linear, can_be_table, obstacle_to, weights_of
from tilemul.torch._config import record_format
from tilemul.torch._layer import prepared
from tilemul.torch._leftovers import Leftovers
from tilemul.torch._memory import overlapping_groups, release
from tilemul.torch._options import GPU_FORMAT, TIED_FORMAT, WeightFormat, format_that_fits, mode_of
from tilemul.torch._weight import Weight, format_of, is_packed

Model = TypeVar("Model", bound=nn.Module)


def convert(
    model: Model,
    *,
    weights: WeightFormat | None = None,
    quantize_a: QuantizeA | None = None,
    pack: bool = True,
    filter: Callable[[str, nn.Linear], bool] | None = None,
) -> Model:
    """Makes the model's layers run on tilemul, in place, and returns the model.

    Layers are each `nn.Linear`, and transformers' `Conv1D` and mixtures of experts. The original
    weights are released. Tied ones stay shared, and are never packed. One warning names the weights
    that were left as they are, or not quantised as asked, and says why. A second conversion packs
    or quantises what is not so yet, and undoes nothing.

    Args:
        weights, quantize_a, pack: As for `Linear`.
        filter: Gets each layer's name and the layer, and returns whether to convert it. For a
            `Conv1D` or experts it gets an `nn.Linear` that views their first matrix.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}, but must be an nn.Module")
    mode = mode_of(weights, quantize_a)
    if left := convert_layers(model, weights, mode, pack, filter):
        warnings.warn(left, stacklevel=2)
    return model


def convert_layers(
    model: nn.Module,
    wanted: str | None,
    mode: int,
    pack: bool,
    filter: Callable[[str, nn.Linear], bool] | None = None,
    when_replaced: Callable[[Tensor], None] = lambda weight: None,
) -> str | None:
    """Returns what to tell the user of the weights that it left."""
    layers = [
        (path, module, _obstacle(module))
        for path, module in model.named_modules()
        if weights_of(module)[0] and (filter is None or filter(path, as_linear(module)))
    ]
    for path, module, obstacle in layers:
        device = getattr(module, weights_of(module)[0][0]).device if not obstacle else None
        if device and device.type != "cpu" and wanted not in (None, GPU_FORMAT):
            raise TypeError(
                f"weights is {wanted!r}, which only the CPU takes, but {path or 'the model'} is on"
                f" {device}. GPUs take floats and {GPU_FORMAT}"
            )
    leftovers = Leftovers(model)
    released: set[int] = set()
    if wanted not in (None, GPU_FORMAT):  # a model in that one must still be able to move
        chosen = {module for _, module, obstacle in layers if not obstacle}
        released |= _quantize_tables(model, chosen, mode)
    shared = {id(x) for group in overlapping_groups(model) if len(group) > 1 for x in group}
    shared |= {id(module.weight) for module in model.modules() if isinstance(module, Table)}
    for path, module, obstacle in layers:
        names, transposed = weights_of(module)
        if obstacle:
            for name in names:
                leftovers.add(path, name, f"left as they are, since {obstacle}")
            continue
        layer = adopt(module)
        for name in names:
            old = getattr(layer, name)
            tied = id(old) in shared
            format, shortfall = _format_for(old, wanted, tied, transposed)
            if shortfall:
                leftovers.add(path, name, shortfall)
            if format_of(old) or (is_packed(old) and not format):
                continue
            weight = prepared(old, format, pack and not tied, transposed)
            setattr(layer, name, weight)
            if weight is not old and not is_packed(old):
                released.add(old.untyped_storage().data_ptr())
                when_replaced(old)
        layer.take_mode(mode)
    if released:
        release(model, released, when_replaced)
    record_format(model)
    return leftovers.text()


def _quantize_tables(model: nn.Module, chosen: set[nn.Module], mode: int) -> set[int]:
    """Of each embedding that shares its weight with chosen layers and nothing else. In small models
    that is most of what a token reads. Returns the addresses of the storages that it let go."""
    released = set()
    for old, *others in overlapping_groups(model):
        if not others or any(x is not old for x in others):
            continue
        holders = [x for x in model.modules() if x._parameters.get("weight") is old]
        layers = [x for x in holders if isinstance(x, nn.Linear) and x in chosen]
        tables = [x for x in holders if can_be_table(x, "weight")]
        is_whole = len(layers) + len(tables) == 1 + len(others)
        if layers and tables and is_whole and format_that_fits(TIED_FORMAT, old.shape[-1]):
            weight = prepared(old, TIED_FORMAT, pack=False)
            released.add(old.untyped_storage().data_ptr())
            for layer in map(adopt, holders):
                layer.weight = weight
                layer.take_mode(mode)
    return released


def _format_for(
    weight: Tensor, wanted: str | None, tied: bool, transposed: bool
) -> tuple[str | None, str | None]:
    """The format that a weight is to have, and what to say if that is not the one wanted."""
    if not wanted:
        return None, None
    if tied:
        format = format_of(weight)
        outcome = f"in {format}" if format else "not quantised"
        return format, None if format == wanted else f"{outcome}, since their weights are tied"
    format = format_that_fits(wanted, weight.shape[-2 if transposed else -1])
    if (earlier := format_of(weight)) not in (None, format):
        return earlier, f"left in {earlier}, since rounding them again would lose more"
    if format == wanted:
        return format, None
    outcome = f"in {format}" if format else "not quantised"
    return format, f"{outcome}, since in_features is no multiple of {FORMATS[wanted].block}"


def _obstacle(module: nn.Module) -> str | None:
    if reason := obstacle_to(module):
        return reason
    for name in weights_of(module)[0]:
        weight = getattr(module, name, None)
        is_plain = type(weight) is nn.Parameter and weight.layout == torch.strided
        if weight is None or not (is_plain or isinstance(weight, Weight)):
            return "their weights are not plain parameters"
        if place := why_unusable(weight):
            return f"they are on {place}"
        if weight.dtype not in FLOATS:
            return f"their weights are {weight.dtype}"
    return None
