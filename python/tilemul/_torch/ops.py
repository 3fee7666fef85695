"""Products on tensors: at once in eager code, and as custom operators under torch.compile."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from tilemul import quantized
from tilemul._compute import Settings, compute
from tilemul._formats import Form
from tilemul._library import Weights
from tilemul._packed import Packed
from tilemul._torch.library import DTYPES, FLOATS
from tilemul._torch.shortcuts import (
    SEES_TRACERS,
    is_profiling,
    may_have_tangents,
    needs_operator,
    profiled,
    quick_apply,
)
from tilemul._torch.tokens import weights_for
from tilemul._types import NAMES

_NO_GRADIENT = (
    "tilemul is for inference, and has no backward: train before converting the model,"
    " or keep tilemul's layers out of the loss's graph"
)


def refuse_onnx_export() -> None:
    """The exporter would get as far as our operators, and then not know them."""
    onnx = sys.modules.get("torch.onnx")
    if onnx is not None and onnx.is_in_onnx_export():
        raise RuntimeError(
            "tilemul's calls have no ONNX form: export the model before converting it"
        )


def refuse_tangents(*operands: object) -> None:
    """Forward-mode AD takes a result that has no tangent for a constant."""
    for x in operands:
        if isinstance(x, Tensor) and forward_ad.unpack_dual(x).tangent is not None:  # type: ignore[no-untyped-call]
            raise RuntimeError("tilemul is for inference, and has no forward-mode derivative")


def multiply(
    a: Any, b: Any, bias: Any, index: Any, settings: Settings, out: Any, code: int, a_rows: Any
) -> Any:
    """`compute` for autograd and the compiler."""
    if may_have_tangents():
        refuse_tangents(a, b, bias, out)
    if needs_operator() and (SEES_TRACERS or _are_tensors(a, b)):
        if a_rows is not None:  # the operator takes none, so the graph copies the rows
            a = a.index_select(int(settings[2]), a_rows)
        return _traced(a, b, bias, index, settings, out, code)
    run = profiled(compute, index is not None, a, b) if is_profiling() else compute
    if torch.is_grad_enabled() and any(map(_needs_grad, (a, b, bias, out))):
        if out is not None:
            raise ValueError("out cannot be used where a tensor requires grad: use torch.no_grad()")
        arguments = (a, b, bias, index, settings, None, code, False, a_rows)
        return without_gradient(run, arguments, a, b, bias)
    return run(a, b, bias, index, settings, out, code, False, a_rows)


def _needs_grad(x: object) -> bool:
    return isinstance(x, Tensor) and x.requires_grad


class WithoutGradient(torch.autograd.Function):
    """Joins `function(*arguments)` to the graph of `inputs`, where a backward pass then fails."""

    @staticmethod
    def forward(
        ctx: Any, function: Callable[..., Any], arguments: Sequence[Any], *inputs: Any
    ) -> Any:
        return function(*arguments)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        raise RuntimeError(_NO_GRADIENT)


without_gradient = quick_apply(WithoutGradient)


def _as_tensors(b: Any) -> tuple[Any, Tensor | None, str]:
    """The operator's b, scales and layout."""
    if isinstance(b, quantized.Tensor):
        return b.data, b.scales, b.layout
    return (b._token, None, "token") if isinstance(b, Packed) else (b, None, "strided")


def _as_quantized(layout: str, form: Form, *arrays: Tensor | None) -> quantized.Tensor:
    return quantized._kind_of(form)._view(form, layout, arrays)


def _are_tensors(a: Any, b: Any) -> bool:
    return isinstance(a, Tensor) and isinstance(_as_tensors(b)[0], Tensor)


def _traced(
    a: Tensor, b: Any, bias: Any, index: Any, settings: Settings, out: Any, code: int
) -> Any:
    if not _are_tensors(a, b):
        raise TypeError(
            "under torch.compile, a tracer or torch.func, a and b must be tensors,"
            " or be made from tensors"
        )
    bias, number = (None, float(bias)) if isinstance(bias, (int, float)) else (bias, None)
    dtype = DTYPES[code] if code >= 0 else (a if out is None else out).dtype
    if out is not None and out.dtype != dtype:
        raise TypeError(f"out is {out.dtype}, but out_dtype is {NAMES[code]}")
    form: tuple[Any, ...] = ()
    if isinstance(b, quantized.Tensor):
        form = (b.format, b._modifiers, b._form.group, b._form.rows)
    result = torch.ops.tilemul.matmul(
        a, *_as_tensors(b), bias, index, *settings[:-1], dtype, settings[-1], number, *form
    )
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError("out does not have the product's shape")
    return out.copy_(result)


@torch.library.custom_op("tilemul::matmul", mutates_args=())
def _matmul(
    a: Tensor,
    b: Tensor,
    scales: Tensor | None,
    layout: str,
    bias: Tensor | None,
    index: Tensor | None,
    alpha: float,
    beta: float,
    trans_a: bool,
    trans_b: bool,
    trans_batch_a: bool,
    trans_batch_b: bool,
    activation: int,
    quantize_a: int,
    dtype: torch.dtype,
    flush_subnormals: bool = False,
    number_as_bias: float | None = None,
    format: str = "mxfp4",
    modifiers: Tensor | None = None,
    group: int = 0,
    rows: int = 1,
) -> Tensor:
    """`layout` says what `b` is: "strided", a "token", or the data of `format` in that layout.

    Exported programs from before there were other formats name none, so it has a default.
    """
    refuse_onnx_export()
    operand: Tensor | Weights = b
    if layout == "token":
        operand = weights_for(b)
    elif layout != "strided":
        operand = _as_quantized(layout, Form(format, group, rows), b, scales, modifiers)
    flags = (trans_a, trans_b, trans_batch_a, trans_batch_b)
    settings = (alpha, beta, *flags, activation, quantize_a, flush_subnormals)
    addend = bias if number_as_bias is None else number_as_bias
    code = DTYPES.index(dtype) if dtype in FLOATS else -1
    result: Tensor = compute(a, operand, addend, index, settings, None, code)
    if result.dtype != dtype:
        raise TypeError(f"dtype is {dtype}, but must be float32, float16 or bfloat16")
    return result


def _permuted(shape: Sequence[int], trans: bool, trans_batch: bool) -> list[int]:
    axes = list(shape)
    if trans_batch and len(axes) > 2:
        axes.insert(-1, axes.pop(0))
    if trans and len(axes) > 1:
        axes[-2], axes[-1] = axes[-1], axes[-2]
    return axes


@_matmul.register_fake
def _matmul_shape(
    a: Tensor,
    b: Tensor,
    scales: Tensor | None,
    layout: str,
    bias: Tensor | None,
    index: Tensor | None,
    alpha: float,
    beta: float,
    trans_a: bool,
    trans_b: bool,
    trans_batch_a: bool,
    trans_batch_b: bool,
    activation: int,
    quantize_a: int,
    dtype: torch.dtype,
    flush_subnormals: bool = False,
    number_as_bias: float | None = None,
    format: str = "mxfp4",
    modifiers: Tensor | None = None,
    group: int = 0,
    rows: int = 1,
) -> Tensor:
    refuse_onnx_export()
    # The library checks the sizes when the graph runs.
    stored: Sequence[int] = b.shape
    if layout not in ("strided", "token"):
        stored = _as_quantized(layout, Form(format, group, rows), b, scales, modifiers).shape
    left = _permuted(a.shape, trans_a, trans_batch_a)
    right = _permuted(stored, trans_b, trans_batch_b)
    batch = () if index is not None else torch.broadcast_shapes(left[:-2], right[:-2])  # type: ignore[no-untyped-call]
    return a.new_empty([*batch, *left[-2:-1], *right[1:][-1:]], dtype=dtype)


# The compiler traces the backward pass of any model that is called without no_grad, so the error
# must wait until that pass runs.
@torch.library.custom_op("tilemul::no_gradient", mutates_args=())
def _no_gradient(gradient: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    raise RuntimeError(_NO_GRADIENT)


@_no_gradient.register_fake
def _no_gradient_shape(gradient: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return gradient.new_empty(shape, dtype=dtype)


def note_inputs(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.wanted = [(x.shape, x.dtype) if _needs_grad(x) else None for x in inputs]


def refuse_gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    return tuple(None if like is None else _no_gradient(gradient, *like) for like in ctx.wanted)


_matmul.register_autograd(refuse_gradients, setup_context=note_inputs)
