"""A layer's product: rows times weights that are plain, or that a token stands for."""

from typing import Any

import torch
from torch import Tensor

from tilemul import _core, mxfp4
from tilemul._arrays import describe_weights
from tilemul._compute import MODE_NAMES, MODES, settings_of
from tilemul._packed import Packed
from tilemul._torch import ops
from tilemul._torch.describe import describe_tensor
from tilemul._torch.library import DTYPES, FLOATS, TORCH
from tilemul._torch.shortcuts import may_have_tangents, needs_operator
from tilemul._torch.tokens import weights_for
from tilemul.torch._by_expert import multiply_by_expert

Held = Packed | mxfp4.Tensor

AUTO = MODES["auto"]  # the one rounding mode that float weights take

_SETTINGS = [
    [settings_of(trans_b=trans_b, quantize_a=mode) for mode in MODE_NAMES]
    for trans_b in (False, True)
]


class HasOperand(Tensor):
    """A tensor that stands for packed or MXFP4 weights.

    `held` is None in the compiler's fakes, which have only the token.
    """

    held: Held | None
    token: Tensor

    def operand(self) -> Held:
        held = self.held or weights_for(self.token)
        assert isinstance(held, (Packed, mxfp4.Tensor))
        return held


def _compute_rows(x: Tensor, operand: Any, bias: Any, index: Any, mode: int, code: int) -> Tensor:
    """`compute`, less the microseconds that it spends on other kinds of array."""
    packed = type(operand) is Packed
    library = TORCH if x.is_cpu else TORCH.beside(x)
    if index is not None and library.is_gpu:
        return multiply_by_expert(x, operand, bias, index, _SETTINGS[not packed][mode], code)
    result: Tensor = _core.multiply(
        describe_tensor(x, "input"),
        operand._handle if packed else describe_weights(operand, "weight", library),
        None if bias is None else describe_tensor(bias, "bias"),
        None if index is None else describe_tensor(index, "index"),
        _SETTINGS[not packed][mode],
        library,
        code,
        False,
        None,
    )
    return result


def mode_for_floats(mode: int) -> int:
    return mode if mode == AUTO else 0


def autocast_code(x: object) -> int:
    kind = "cuda" if isinstance(x, Tensor) and x.is_cuda else "cpu"
    return DTYPES.index(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else -1


def multiply_rows(
    x: Tensor, weight: Tensor, bias: Tensor | None, index: Tensor | None, mode: int, code: int
) -> Tensor:
    """`x @ weight.mT + bias`, for any layer's weight. `mode` is quantize_a's code."""
    is_symbolic = not isinstance(x, Tensor)
    if is_symbolic and not isinstance(x, torch.fx.Proxy):
        raise TypeError(f"the input is a {type(x).__name__}, but must be a tensor")
    holder = weight if isinstance(weight, HasOperand) else None
    if holder is None and mode != AUTO:  # floats may have taken the place of MXFP4
        mode = 0
    if may_have_tangents():
        ops.refuse_tangents(x, weight, bias)
    if is_symbolic or needs_operator():
        dtype = x.dtype if code < 0 else DTYPES[code]
        result: Tensor = torch.ops.tilemul.rows(x, weight, bias, index, mode, dtype)
        return result
    operand = weight if holder is None else holder.held or holder.operand()
    if not torch.is_grad_enabled():
        return _compute_rows(x, operand, bias, index, mode, code)
    return ops.without_gradient(
        _compute_rows, (x, operand, bias, index, mode, code), x, weight, bias
    )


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
    return x.new_empty([*x.shape[:-1], weight.shape[-2]], dtype=dtype)


_rows.register_autograd(ops.refuse_gradients, setup_context=ops.note_inputs)
