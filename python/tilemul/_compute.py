"""Runs a product at once, on any arrays."""

from typing import Any, Literal

import numpy as np

from tilemul import _core
from tilemul._arrays import describe_bias, describe_weights, library_of, torch_library
from tilemul._describe import has_broken_strides, is_tensor
from tilemul._library import NUMPY, Library
from tilemul._types import BYTES, NAMES, Shape, choose

Activation = Literal["none", "relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"]
QuantizeA = Literal["none", "int8", "mxfp4", "auto"]

# alpha, beta, trans_a, trans_b, trans_batch_a, trans_batch_b, activation, quantize_a,
# flush_subnormals
Settings = tuple[float, float, bool, bool, bool, bool, int, int, bool]

_ACTIVATIONS: dict[str | None, int] = {
    None: 0, "none": 0, "relu": 1, "gelu": 2, "gelu_tanh": 3, "silu": 4, "sigmoid": 5, "tanh": 6,
}  # fmt: skip
MODE_NAMES = ("none", "int8", "mxfp4", "auto")  # of quantize_a, by their codes
MODES: dict[str | None, int] = {None: 0} | {name: code for code, name in enumerate(MODE_NAMES)}


def _real(value: Any, name: str) -> float:
    if isinstance(value, (str, bytes)) or not hasattr(value, "__float__"):
        raise TypeError(f"{name} is {value!r}, but must be a real number")
    if is_tensor(value) and torch_library().needs_gradient(value):
        raise ValueError(f"{name} requires grad, but would get none: use torch.no_grad()")
    return float(value)


def settings_of(
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: bool = False,
    trans_b: bool = False,
    trans_batch_a: bool = False,
    trans_batch_b: bool = False,
    activation: str | None = None,
    quantize_a: str | None = None,
    flush_subnormals: bool = False,
) -> Settings:
    return (
        alpha if type(alpha) is float else _real(alpha, "alpha"),
        beta if type(beta) is float else _real(beta, "beta"),
        True if trans_a else False,  # noqa: SIM210, since bool() takes thrice as long
        True if trans_b else False,  # noqa: SIM210
        True if trans_batch_a else False,  # noqa: SIM210
        True if trans_batch_b else False,  # noqa: SIM210
        0 if activation is None else choose(_ACTIVATIONS, activation, "activation"),
        0 if quantize_a is None else choose(MODES, quantize_a, "quantize_a"),
        True if flush_subnormals else False,  # noqa: SIM210
    )


class _Output(Library):
    """Hands out the caller's own array as the result."""

    def __init__(self, out: Any, code: int, library: Library) -> None:
        self.is_torch = library.is_torch
        self._out = out
        self._lender = library
        self._description = library.describe(out, "out")
        if code >= 0 and code != (found := _core.inspect(self._description, "out")[1]):
            raise TypeError(f"out is {NAMES[found]}, but out_dtype is {NAMES[code]}")

    def allocate(self, shape: Shape, code: int) -> tuple[Any, object]:
        if code == BYTES:  # a workspace
            return self._lender.allocate(shape, code)
        return self._out, self._description

    def stream(self) -> int:
        return self._lender.stream()

    def keep_borrowed_arrays(self) -> None:
        self._lender.keep_borrowed_arrays()

    def finish(self, array: Any) -> Any:
        if isinstance(self._out, np.ndarray) and has_broken_strides(self._out):
            assert isinstance(self._description, tuple)
            self._out[...] = self._description[0]
        elif is_tensor(self._out):
            torch_library().mark_written(self._out)
        return array


def compute(
    a: Any,
    b: Any,
    bias: Any,
    index: Any,
    settings: Settings,
    out: Any,
    code: int,
    only_explain: bool = False,
    a_rows: Any = None,
) -> Any:
    """Runs a product at once. A negative `code` means the type of `out`, or else of `a`."""
    library = maker = NUMPY if type(a) is np.ndarray else library_of(a)
    if out is not None:
        if isinstance(out, np.generic):
            raise TypeError("out is a NumPy scalar, which cannot be written")
        # On a GPU the call joins the stream on which its result will be read.
        if library.is_gpu and (of_out := library_of(out)).is_gpu:
            library = of_out
        maker = _Output(out, code, library)
    describe = library.describe
    result = _core.multiply(
        describe(a, "a"),
        describe(b, "b") if type(b) is np.ndarray else describe_weights(b, "b", library),
        None if bias is None else describe_bias(bias, library),
        None if index is None else describe(index, "index"),
        settings,
        maker,
        code,
        only_explain,
        None if a_rows is None else describe(a_rows, "a_rows"),
    )
    return result if maker is NUMPY or only_explain else maker.finish(result)
