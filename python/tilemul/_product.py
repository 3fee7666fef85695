"""The products."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tilemul._compute import Activation, QuantizeA, Settings, compute, settings_of
from tilemul._describe import is_tensor
from tilemul._types import float_code


@functools.cache
def _for_tensors() -> Callable[..., Any]:
    from tilemul._torch.ops import multiply

    return multiply


def _dispatch(
    a: Any,
    b: Any,
    bias: Any,
    index: Any,
    settings: Settings,
    out: Any,
    out_dtype: Any,
    a_rows: Any = None,
) -> Any:
    code = -1 if out_dtype is None else float_code(out_dtype, "out_dtype")
    if is_tensor(a) or is_tensor(out):
        return _for_tensors()(a, b, bias, index, settings, out, code, a_rows)
    return compute(a, b, bias, index, settings, out, code, a_rows=a_rows)


def matmul(
    a: Any,
    b: Any,
    *,
    alpha: float = 1.0,
    trans_a: bool = False,
    trans_b: bool = False,
    trans_batch_a: bool = False,
    trans_batch_b: bool = False,
    bias: Any = None,
    beta: float = 1.0,
    activation: Activation | None = None,
    quantize_a: QuantizeA | None = None,
    flush_subnormals: bool = False,
    out: Any = None,
    out_dtype: Any = None,
) -> Any:
    """Returns `activation(alpha * op(a) @ op(b) + beta * bias)`, as an array of `a`'s kind.

    Arrays are float32, float16 or bfloat16, in any mix and with any strides, and broadcast as in
    `numpy.matmul`. Sums are float32. They must be on one device. On a GPU the call joins the
    current stream of PyTorch or CuPy, and does not wait for it.

    Args:
        b: An array, the result of `pack`, or a `quantized.Tensor`, which needs `trans_b`.
        trans_a, trans_b: Swap the last two axes.
        trans_batch_a, trans_batch_b: First move axis 0 to the last but one.
        bias: Broadcasts to the result. It may be `out` itself, which then accumulates.
        quantize_a: What `a` is rounded to inside the call: "int8" with quantised weights, or
            "mxfp4" with MXFP4 ones. "auto" is the fastest way that is no less accurate than
            "int8". It takes any weights, and with bfloat16 ones may round `a` to bfloat16.
        flush_subnormals: Lets the call take subnormals as zero, which some CPUs do faster. On
            tensors, so does `torch.set_flush_denormal(True)`.
        out: Receives the result, and is returned.
        out_dtype: The result's type, if not `a`'s.
    """
    settings = settings_of(
        alpha,
        beta,
        trans_a,
        trans_b,
        trans_batch_a,
        trans_batch_b,
        activation,
        quantize_a,
        flush_subnormals,
    )
    if type(a) is np.ndarray and out_dtype is None and (out is None or type(out) is np.ndarray):
        return compute(a, b, bias, None, settings, out, -1)
    return _dispatch(a, b, bias, None, settings, out, out_dtype)


def gather_matmul(
    a: Any,
    b: Any,
    index: Any,
    *,
    a_rows: Any = None,
    alpha: float = 1.0,
    trans_a: bool = False,
    trans_b: bool = False,
    bias: Any = None,
    beta: float = 1.0,
    activation: Activation | None = None,
    quantize_a: QuantizeA | None = None,
    flush_subnormals: bool = False,
    out: Any = None,
    out_dtype: Any = None,
) -> Any:
    """A mixture of experts: row `i` is multiplied by `b[index[i]]`, and gets `bias[index[i]]`.

    `op(a)` is [M, K], `op(b)` is [E, K, N], `index` is [M] in int32 or int64, and `bias` broadcasts
    to [E, N]. The other options are those of `matmul`.

    Args:
        a_rows: A second index of the shape [M]. Row `i` then takes `op(a)[a_rows[i]]`, so a token
            that goes to several experts need not be copied.
    """
    if index is None:
        raise TypeError("index is None, but must be an array of int32 or int64")
    settings = settings_of(
        alpha, beta, trans_a, trans_b, False, False, activation, quantize_a, flush_subnormals
    )
    return _dispatch(a, b, bias, index, settings, out, out_dtype, a_rows)


def explain(
    a: Any,
    b: Any,
    *,
    alpha: float = 1.0,
    trans_a: bool = False,
    trans_b: bool = False,
    trans_batch_a: bool = False,
    trans_batch_b: bool = False,
    bias: Any = None,
    beta: float = 1.0,
    activation: Activation | None = None,
    quantize_a: QuantizeA | None = None,
    flush_subnormals: bool = False,
    out: Any = None,
    out_dtype: Any = None,
) -> str:
    """The kernel, tiles and threads that `matmul` would use, as text whose wording may change."""
    settings = settings_of(
        alpha,
        beta,
        trans_a,
        trans_b,
        trans_batch_a,
        trans_batch_b,
        activation,
        quantize_a,
        flush_subnormals,
    )
    code = -1 if out_dtype is None else float_code(out_dtype, "out_dtype")
    return str(compute(a, b, bias, None, settings, out, code, only_explain=True))
