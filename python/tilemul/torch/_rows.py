"""A layer's product: rows times weights that are plain, or that a token stands for."""

from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from tilemul import _core
from tilemul._arrays import describe_weights
from tilemul._compute import MODE_NAMES, settings_of
from tilemul._packed import Packed
from tilemul._torch import ops
from tilemul._torch.describe import describe_tensor
from tilemul._torch.library import DTYPES, FLOATS, TORCH
from tilemul._torch.shortcuts import (
    is_plain_inference,
    is_profiling,
    may_have_tangents,
    needs_operator,
    profiled,
)
from tilemul._torch.tokens import weights_for
from tilemul.torch._by_expert import multiply_by_expert
from tilemul.torch._held import Held, Reordered
from tilemul.torch._options import mode_for

_FLOAT_MODES = tuple(mode_for(None, mode) for mode in range(len(MODE_NAMES)))
_SETTINGS = [
    [settings_of(trans_b=trans_b, quantize_a=mode) for mode in MODE_NAMES]
    for trans_b in (False, True)
]
_PACKED_SETTINGS = _SETTINGS[False]


class HasOperand(Tensor):
    """A tensor that stands for packed or quantised weights.

    `held` is None in the compiler's fakes, which have only the token.
    """

    held: Held | None
    token: Tensor  # [..., N, K]
    transposed: bool  # whether this tensor is [..., K, N]
    format: str | None
    modes: tuple[int, ...]  # what each code of quantize_a comes to with these weights
    handle: Any  # of `held`, if that is packed and on the CPU

    def operand(self) -> Held:
        held = self.held or weights_for(self.token)
        assert isinstance(held, Held)
        return held


def _compute_rows(x: Tensor, operand: Any, bias: Any, index: Any, mode: int, code: int) -> Tensor:
    """`compute`, less the microseconds that it spends on other kinds of array."""
    copies = 1
    if index is not None and index.dim() == 2:
        copies, index = index.shape[1], index.reshape(-1)
    if type(operand) is Reordered:
        x, copies = _in_order(x, operand.order, index, copies), 1
        operand = operand.weights
    packed = type(operand) is Packed
    library = TORCH if x.is_cpu else TORCH.beside(x)
    settings = _SETTINGS[not packed][mode]
    if index is not None and library.is_gpu:
        return multiply_by_expert(x, operand, bias, index, copies, settings, code)
    sources = None if copies == 1 else torch.arange(len(index), device=x.device) // max(copies, 1)
    result: Tensor = _core.multiply(
        describe_tensor(x, "input"),
        operand._handle if packed else describe_weights(operand, "weight", library),
        None if bias is None else describe_tensor(bias, "bias"),
        None if index is None else describe_tensor(index, "index"),
        settings,
        library,
        code,
        False,
        None if sources is None else describe_tensor(sources, "a_rows"),
    )
    return result


def _in_order(x: Tensor, order: Tensor, index: Tensor | None, copies: int) -> Tensor:
    if x.shape[-1:] != order.shape[-1:]:
        raise ValueError(f"the input is {list(x.shape)}, but the layer's K is {order.shape[-1]}")
    if index is None:
        return x.gather(-1, order.long().expand_as(x))
    rows = x if copies == 1 else x.repeat_interleave(copies, 0)
    return rows.gather(1, order.index_select(0, index).long())


def _autocast_code(x: object) -> int:
    kind = "cuda" if isinstance(x, Tensor) and x.is_cuda else "cpu"
    return DTYPES.index(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else -1


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, mode: int, transposed: bool) -> Tensor:
    """`multiply_rows` for a layer with one matrix, which follows autocast."""
    # In generation the weights push the interpreter out of the caches, and each line then costs
    # several times what it seems to. So the usual case comes first, and does the least it can.
    if (
        is_plain_inference()
        and type(x) is Tensor
        and isinstance(weight, HasOperand)
        and (handle := weight.handle) is not None
        and weight.transposed is transposed
        and x.is_cpu
        and not x.is_neg()
    ):
        try:
            rows = to_dlpack(x)
        except (BufferError, RuntimeError):  # the general way says why
            pass
        else:
            addend = None if bias is None else describe_tensor(bias, "bias")
            settings = _PACKED_SETTINGS[weight.modes[mode]]
            result: Tensor = _core.multiply(
                rows, handle, addend, None, settings, TORCH, -1, False, None
            )
            return result
    return multiply_rows(x, weight, bias, None, mode, _autocast_code(x), transposed)


def multiply_rows(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    index: Tensor | None,
    mode: int,
    code: int,
    transposed: bool = False,
) -> Tensor:
    """`x @ weight.mT + bias` for any layer's weight, or `x @ weight + bias` if it is transposed.

    `mode` is quantize_a's code. `index` names each row's expert. If it is [rows, k], each row goes
    to k of them, and the result has k times the rows.
    """
    is_symbolic = not isinstance(x, Tensor)
    if is_symbolic and not isinstance(x, torch.fx.Proxy):
        raise TypeError(f"the input is a {type(x).__name__}, but must be a tensor")
    # A user may have put any weight in the layer, whatever its mode and orientation.
    if isinstance(weight, HasOperand) and weight.transposed == transposed:
        holder, mode = weight, weight.modes[mode]
    else:
        holder, mode = None, _FLOAT_MODES[mode]
        weight = weight.clone() if isinstance(weight, HasOperand) else weight
        weight = weight.mT if transposed else weight
    if may_have_tangents():
        ops.refuse_tangents(x, weight, bias)
    if is_symbolic or needs_operator():
        dtype = x.dtype if code < 0 else DTYPES[code]
        result: Tensor = torch.ops.tilemul.rows(x, weight, bias, index, mode, dtype)
        return result
    operand = weight if holder is None else holder.held or holder.operand()
    run = _compute_rows
    if is_profiling():
        run = profiled(run, index is not None, x, weight)
    if not torch.is_grad_enabled():
        return run(x, operand, bias, index, mode, code)
    return ops.without_gradient(run, (x, operand, bias, index, mode, code), x, weight, bias)


@torch.library.custom_op("tilemul::rows", mutates_args=())
def _rows(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    index: Tensor | None,
    mode: int,
    dtype: torch.dtype,
) -> Tensor:
    """`weight` is plain, or the token of a Weight."""
    ops.refuse_onnx_export()
    operand = weights_for(weight) if weight.dtype == torch.int64 else weight
    return _compute_rows(
        x, operand, bias, index, mode, DTYPES.index(dtype) if dtype in FLOATS else -1
    )


@_rows.register_fake
def _rows_shape(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    index: Tensor | None,
    mode: int,
    dtype: torch.dtype,
) -> Tensor:
    ops.refuse_onnx_export()
    rows = x.shape[:-1] if index is None else [index.numel()]
    return x.new_empty([*rows, weight.shape[-2]], dtype=dtype)


_rows.register_autograd(ops.refuse_gradients, setup_context=ops.note_inputs)
