"""The ways in which a layer's weights of [..., N, K] are held, and the arrays that store each."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tilemul import mxfp4, quantized
from tilemul._formats import FORMATS, Form
from tilemul._library import Library, Weights
from tilemul._packed import Packed, pack
from tilemul._torch.library import DTYPES
from tilemul._types import Shape


class Reordered(Weights):
    """Quantised weights whose groups are scattered along K, as GPTQ's activation order leaves them.

    Column `k` of `weights` is the layer's column `order[..., k]`, which brings each group together.
    """

    def __init__(self, weights: Packed | quantized.Tensor, order: Tensor) -> None:
        self.weights = weights
        self.order = order

    @property
    def nbytes(self) -> int:
        return self.weights.nbytes + self.order.nbytes

    def __repr__(self) -> str:
        return f"{self.weights}, reordered"

    def _library(self) -> Library:
        return self.weights._library()


Held = Packed | quantized.Tensor | Reordered
Quantized = quantized.Tensor | Reordered  # with arrays that can be read


class Storage(NamedTuple):
    """All that says which arrays hold quantised weights."""

    form: Form
    is_reordered: bool = False

    def array_names(self) -> list[str]:
        names = list(quantized._specs(self.form, (1, FORMATS[self.form.format].block)))
        return [*names, "order"] if self.is_reordered else names


def inner_of(held: Held) -> Packed | quantized.Tensor:
    return held.weights if isinstance(held, Reordered) else held


def storage_of(held: Held) -> Storage | None:
    """None for floats."""
    form = inner_of(held)._form
    return form and Storage(form, isinstance(held, Reordered))


def shape_of(held: Held) -> Shape:
    inner = inner_of(held)
    return inner._given_shape() if isinstance(inner, Packed) else inner.shape


def packed(values: Tensor | Quantized) -> Held:
    if isinstance(values, Reordered):
        return Reordered(pack(values.weights, trans_b=True), values.order)
    return pack(values, trans_b=True)


def floats_of(held: Held, dtype: torch.dtype) -> Tensor:
    """A copy of the values."""
    values = _unpacked(inner_of(held))
    floats: Tensor = values.dequantize(dtype) if isinstance(values, quantized.Tensor) else values
    if isinstance(held, Reordered):
        places = held.order.long().unsqueeze(-2).expand_as(floats)
        return torch.empty_like(floats).scatter_(-1, places, floats)
    return floats


def rows_of(held: Held, index: Tensor, dtype: torch.dtype) -> Tensor:
    """`floats_of(held)[index]`, for a quantised matrix in which each row has its own scales."""
    whole = _standard(inner_of(held))
    flat = index.reshape(-1)
    part = quantized._from_arrays(whole._form, [x.index_select(0, flat) for x in whole._arrays()])
    rows = floats_of(Reordered(part, held.order) if isinstance(held, Reordered) else part, dtype)
    return rows.view(*index.shape, whole.shape[-1])


def blanks_of(held: Held) -> dict[str, Tensor]:
    """What `arrays_of` would give, on the meta device. It unpacks nothing."""
    inner = inner_of(held)
    if not isinstance(inner, Packed):
        return {name: array.to("meta") for name, array in arrays_of(held).items()}
    assert inner._form is not None
    specs = quantized._specs(inner._form, shape_of(inner)).values()
    blanks = [torch.empty(shape, dtype=DTYPES[code], device="meta") for shape, code in specs]
    return _named(held, blanks)


def arrays_of(held: Held) -> dict[str, Tensor]:
    """Of quantised weights. They may be the very arrays that are held."""
    return _named(held, _standard(inner_of(held))._arrays())


def from_arrays(storage: Storage, arrays: Mapping[str, Tensor]) -> Quantized:
    """A checked view of what `arrays_of` gave."""
    parts = {name: arrays[name] for name in storage.array_names()}
    order = parts.pop("order", None)
    format = FORMATS[storage.form.format]
    if list(parts) == ["blocks"]:
        if parts["blocks"].dim() < 3 or parts["blocks"].shape[-1] != format.block_bytes:
            raise ValueError(
                f"its blocks are {list(parts['blocks'].shape)}, but {format.name}'s are"
                f" [..., N, K/{format.block}, {format.block_bytes}]"
            )
        parts["blocks"] = parts["blocks"].flatten(-2)
    weights = quantized._from_arrays(storage.form, list(parts.values()))
    if order is None:
        return weights
    *batch, _, depth = weights.shape
    every = torch.arange(depth, dtype=torch.int32, device=order.device).expand(*batch, depth)
    if order.dtype != torch.int32 or not torch.equal(order.sort().values, every):
        raise ValueError(f"its order must be int32 {list(every.shape)}, with each column once")
    return Reordered(weights, order)


def _unpacked(weights: Packed | quantized.Tensor) -> Any:
    return weights.unpack() if isinstance(weights, Packed) else weights


def _standard(weights: Packed | quantized.Tensor) -> quantized.Tensor:
    values: quantized.Tensor = _unpacked(weights)
    return values.to_layout("standard") if isinstance(values, mxfp4.Tensor) else values


def _named(held: Held, arrays: list[Tensor]) -> dict[str, Tensor]:
    storage, shape = storage_of(held), shape_of(held)
    assert storage is not None
    order = [held.order] if isinstance(held, Reordered) else []
    named = dict(zip(storage.array_names(), arrays + order, strict=True))
    # A row of q4_0 is as long as one of q4_k, so blocks get an axis, whose length tells them apart.
    if "blocks" in named:
        format = FORMATS[storage.form.format]
        rows = (*shape[:-1], shape[-1] // format.block)
        size = format.block_bytes - ("scales" in named)  # a scale that is kept apart is a byte
        named["blocks"] = named["blocks"].view(*rows, size)
    return named
