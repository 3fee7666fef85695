"""Reads one matrix as GPTQ, AWQ, compressed-tensors, ModelOpt or an FP8 checkpoint stores it.

Codes are only moved, and scales keep their values. Every array ends up with one row for each row of
the matrix, so that matrices can be stacked, fused and split without regard to their format.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from tilemul import mxfp4, quantized
from tilemul.torch._held import Quantized, Reordered
from tilemul.torch._schemes import Block, Scheme

# The names, within a module, of the tensors that describe its activations, or add nothing.
UNUSED = (
    "input_scale", "input_scale_ub", "input_zero_point", "input_global_scale", "output_scale",
    "output_zero_point", "activation_scale", "k_scale", "v_scale", "weight_shape",
)  # fmt: skip

_K_MULTIPLE, _GROUP_MULTIPLE = 32, 16
_AWQ_PLACES = [0, 4, 1, 5, 2, 6, 3, 7]  # of eight columns, among the nibbles of an int32


class Rows(NamedTuple):
    format: str
    group: int
    arrays: dict[str, Tensor]  # each is [..., N, any], and is named as a constructor's argument
    order: Tensor | None = None  # as `Reordered` has it

    def bits(self) -> int:
        return int(self.format[-1])

    def as_weights(self) -> Quantized:
        arrays = {name: array.contiguous() for name, array in self.arrays.items()}
        codes = arrays.pop("codes")
        weights: quantized.Tensor
        if self.format == "mxfp4":
            weights = mxfp4.Tensor(codes, **arrays)
        elif self.format == "nvfp4":
            weights = quantized.from_nvfp4(codes, **arrays)
        elif self.format == "fp8":
            block = (1, self.group) if arrays["scales"].shape[-1] > 1 else None
            weights = quantized.from_fp8(codes, arrays["scales"], block=block)
        else:
            bits = self.bits()
            if "zeros" in arrays and bool((arrays["zeros"] == 1 << (bits - 1)).all()):
                del arrays["zeros"]  # symmetric weights run faster without
            weights = quantized.from_integers(codes, **arrays, bits=bits, group=self.group)
        return weights if self.order is None else Reordered(weights, self.order)


def read_rows(tensors: Mapping[str, Tensor], depth: int, scheme: Scheme) -> Rows:
    """Takes all the tensors of a module but its bias, by their names in it. `depth` is K."""
    if depth % _K_MULTIPLE:
        raise ValueError(f"its K is {depth}, but tilemul needs a multiple of {_K_MULTIPLE}")
    rest = _Rest({name: x for name, x in tensors.items() if name not in UNUSED})
    if "qweight" in rest and scheme.packing == "rows":
        raise ValueError("it has a qweight, but config.json names neither GPTQ nor AWQ")
    rows = (_by_columns if "qweight" in rest else _by_rows)(rest, depth, scheme)
    if rest:
        raise ValueError(f"it has {' and '.join(rest)}, which tilemul cannot apply")
    if rows.group % _GROUP_MULTIPLE:
        raise ValueError(
            f"its groups are of {rows.group}, but must be a multiple of {_GROUP_MULTIPLE}"
        )
    lead = rows.arrays["codes"].shape[:-1]
    for name, array in rows.arrays.items():
        if array.shape[:-1] != lead:
            raise ValueError(f"its {name} are for {list(array.shape[:-1])} rows, not {list(lead)}")
    return rows


class _Rest(dict[str, Tensor]):
    """The tensors that are still to be explained."""

    def take(self, *names: str, dtype: torch.dtype | None = None) -> Tensor:
        name = next((name for name in names if name in self), None)
        if name is None:
            raise ValueError(f"it has no {' or '.join(names)}")
        if dtype not in (None, self[name].dtype):
            raise ValueError(f"its {name} is {self[name].dtype}, but must be {dtype}")
        return self.pop(name)


def _by_columns(rest: _Rest, depth: int, scheme: Scheme) -> Rows:
    """GPTQ and AWQ, whose arrays are all transposed."""
    words, zeros = (rest.take(name, dtype=torch.int32) for name in ("qweight", "qzeros"))
    scales = rest.take("scales")
    if {words.dim(), zeros.dim(), scales.dim()} != {2}:
        raise ValueError("its qweight, qzeros and scales must be matrices")
    count = scales.shape[1]
    if scheme.packing == "awq":
        if words.shape != (depth, count // 8):
            raise ValueError(f"its qweight is {list(words.shape)}, not {[depth, count // 8]}")
        bits = 4
        fields, zeros = (
            _fields(x, bits).view(len(x), -1, 8)[..., _AWQ_PLACES].flatten(1)
            for x in (words, zeros)
        )
        codes = (fields[::2] | fields[1::2] << 4).T
    else:
        bits = _bits_of(32 * words.shape[0], depth)
        codes = _bytes(words.T)
        if scheme.zeros_less_one == "words":
            zeros = zeros + 0xFFFFFFFF // ((1 << bits) - 1)
        zeros = _fields(zeros, bits)[:, :count]
        if scheme.zeros_less_one == "fields":
            zeros = (zeros + 1) & ((1 << bits) - 1)
    arrays = {"codes": codes, "scales": scales.T, "zeros": zeros.T}
    groups = rest.pop("g_idx", None)
    group = _block_of((1, depth), (1, len(scales)), scheme)[1] if groups is None else 0
    return _sorted(Rows(f"int{bits}", group, arrays), groups, depth)


def _by_rows(rest: _Rest, depth: int, scheme: Scheme) -> Rows:
    data = rest.take("weight_packed", "weight")
    scales = rest.take("weight_scale", "weight_scale_inv")  # the second multiplies too
    zeros, groups = rest.pop("weight_zero_point", None), rest.pop("weight_g_idx", None)
    if groups is not None and bool((groups == -1).all()):  # as it is before calibration
        groups = None
    if data.dtype in (torch.int32, torch.int8):
        is_packed = data.dtype == torch.int32
        bits = _bits_of(8 * data.itemsize * data.shape[-1], depth)
        if not is_packed and bits != 8:
            raise ValueError("its weight has two codes to an int8, which tilemul cannot run")
        codes = _bytes(data) if is_packed else _bytes(data) ^ 0x80
        scales, group = _for_each_row(scales, data, depth, scheme)
        arrays = {"codes": codes, "scales": scales}
        if zeros is not None:
            if zeros.dtype == torch.int32:
                zeros = _fields(zeros.mT, bits).mT[..., : data.shape[-2], :]
            else:
                zeros = (zeros.int() + (1 << (bits - 1))).to(torch.uint8)
            arrays["zeros"] = _for_each_row(zeros, data, depth, scheme)[0]
        return _sorted(Rows(f"int{bits}", group, arrays), groups, depth)

    if groups is not None or (zeros is not None and bool(zeros.float().any())):
        raise ValueError("its codes are floats, but it has zero points or a g_idx")
    if data.dtype == torch.float8_e4m3fn and data.shape[-1] == depth:
        if scales.dtype in (torch.uint8, torch.float8_e8m0fnu):
            scales = scales.view(torch.float8_e8m0fnu).float()
        scales, group = _for_each_row(scales, data, depth, scheme)
        return Rows("fp8", group, {"codes": _bytes(data), "scales": scales})
    if data.dtype == torch.uint8 and 2 * data.shape[-1] == depth:
        arrays = {"codes": data, "scales": _bytes(scales)}
        if (scales.dtype, 32 * scales.shape[-1]) == (torch.uint8, depth):
            return Rows("mxfp4", 32, arrays)
        if (scales.dtype, 16 * scales.shape[-1]) == (torch.float8_e4m3fn, depth):
            # compressed-tensors divides by its factor, and ModelOpt multiplies.
            divides = "weight_global_scale" in rest
            factor = rest.take("weight_global_scale", "weight_scale_2").float()
            factor = _for_each_row(1 / factor if divides else factor, data, depth, scheme)[0]
            return Rows("nvfp4", 16, arrays | {"tensor_scale": factor})
    raise ValueError(
        f"its codes are {data.dtype} {list(data.shape)} and its scales {scales.dtype}"
        f" {list(scales.shape)}, which for a K of {depth} is no format that tilemul has"
    )


def _sorted(rows: Rows, groups: Tensor | None, depth: int) -> Rows:
    """Brings the columns of each group together. `groups` is g_idx: the group of each column."""
    if groups is None:
        return rows
    count, bits = rows.arrays["scales"].shape[-1], rows.bits()
    if groups.shape != (depth,):
        raise ValueError(f"its g_idx is {list(groups.shape)}, but its K is {depth}")
    ordered, order = groups.sort(stable=True)
    group = max(int((groups == 0).sum()), 1)
    if not torch.equal(ordered.long(), torch.arange(depth) // group) or ordered[-1] != count - 1:
        raise ValueError(f"its g_idx does not make {count} groups of one size")
    if torch.equal(ordered, groups):
        return rows._replace(group=group)
    fields = _fields(rows.arrays["codes"], bits).index_select(-1, order)
    codes = fields if bits == 8 else fields[..., ::2] | fields[..., 1::2] << 4
    return Rows(rows.format, group, rows.arrays | {"codes": codes}, order.int())


def _for_each_row(side: Tensor, data: Tensor, depth: int, scheme: Scheme) -> tuple[Tensor, int]:
    """Spreads scales or zero points to [..., N, groups]. Returns them with the size of a group."""
    *batch, count, _ = data.shape
    if side.dim() == 4 and not batch:  # ModelOpt's blocks are [N/b, 1, K/b, 1]
        side = side.squeeze((1, 3))
    if side.numel() == math.prod(batch) or side.shape == data.shape[:-1]:
        side = side.reshape(*batch, -1, 1)
    if side.dim() != data.dim():
        raise ValueError(f"its scales are {list(side.shape)}, but its codes {list(data.shape)}")
    rows, group = _block_of((count, depth), (side.shape[-2], side.shape[-1]), scheme)
    return (side if rows == 1 else side.repeat_interleave(rows, -2)[..., :count, :]), group


def _block_of(shape: Block, counts: Block, scheme: Scheme) -> Block:
    """The last block on an axis may be partial, and then only the config knows their size."""
    fitting = {
        (min(block[0], shape[0]), min(block[1], shape[1]))
        for block in scheme.blocks
        if (math.ceil(shape[0] / block[0]), math.ceil(shape[1] / block[1])) == counts
    }
    if len(fitting) == 1:
        return fitting.pop()
    if fitting or any(
        not count or extent % count for extent, count in zip(shape, counts, strict=True)
    ):
        raise ValueError(
            f"config.json does not tell how {list(counts)} scales cover {list(shape)} weights"
        )
    return shape[0] // counts[0], shape[1] // counts[1]


def _bits_of(bits_in_a_row: int, depth: int) -> int:
    if bits_in_a_row not in (4 * depth, 8 * depth):
        raise ValueError(
            f"it has {bits_in_a_row / depth:.3g} bits for each of the model's weights, but tilemul"
            " runs 4 and 8"
        )
    return bits_in_a_row // depth


def _bytes(x: Tensor) -> Tensor:
    return x.reshape(-1).contiguous().view(torch.uint8).view(*x.shape[:-1], -1)


def _fields(x: Tensor, bits: int) -> Tensor:
    """Unpacks along the last axis, low bits first."""
    data = _bytes(x)
    return data if bits == 8 else torch.stack([data & 15, data >> 4], -1).flatten(-2)
