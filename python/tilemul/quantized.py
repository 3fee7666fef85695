"""Quantised weights: GGUF's block formats, MXFP4, int4, int8, FP8 and NVFP4.

w = tilemul.quantized.from_gguf(tensor.data, tensor.tensor_type)   # of a gguf.GGUFReader
y = tilemul.matmul(x, w, trans_b=True, quantize_a="auto")
"""

import enum
from collections.abc import Sequence
from typing import Any

from tilemul import _arrays, _core, _formats, _quantized, mxfp4
from tilemul._formats import Form, Spec
from tilemul._quantized import Tensor
from tilemul._scaled import ScaledTensor, from_fp8, from_integers, from_nvfp4
from tilemul._types import Shape

__all__ = ["Tensor", "from_fp8", "from_gguf", "from_integers", "from_nvfp4", "quantize"]

# The formats that have layouts besides GGUF's.
_KINDS: dict[str, type[Tensor]] = {"mxfp4": mxfp4.Tensor}


def from_gguf(blocks: Any, format: str | enum.Enum) -> Tensor:
    """A view of GGUF's blocks, which copies nothing.

    Args:
        blocks: uint8, [..., N, bytes of a row], as `gguf.GGUFReader` gives them.
        format: A name in any case, such as "Q4_K", or a `gguf.GGMLQuantizationType`.
    """
    known = _formats.format_named(format)
    if known.has_side_arrays:
        raise ValueError(
            f"format is {known.name}, whose scales tilemul takes in an array of their own, and not"
            " in GGUF's blocks: see from_integers, from_fp8 and from_nvfp4"
        )
    form = Form(known.name)
    return _kind_of(form)._view(form, "gguf", [blocks])


def quantize(x: Any, format: str | enum.Enum) -> Tensor:
    """Rounds floats of [..., N, K] to a format, in arrays of `x`'s kind.

    K must be a multiple of the format's block. A block that holds NaN or infinity, or a value
    beyond the format's range, becomes all NaN.

    Args:
        format: As for `from_gguf`. Only some formats have a quantiser, and the error lists them.
    """
    known = _formats.format_named(format)
    if not known.can_quantize:
        names = ", ".join(name for name, each in _formats.FORMATS.items() if each.can_quantize)
        raise ValueError(f"format is {known.name}, but tilemul can quantise only to {names}")
    library = _arrays.library_of(x)
    source = library.describe(x, "x")
    shape = _quantized.shape_to_quantize(source, known)
    form = Form(known.name)
    blank = _quantized.Blank(_kind_of(form), form, shape, library)
    _core.quantize(source, blank.description, library)
    return blank.finish()


def _kind_of(form: Form) -> type[Tensor]:
    if _formats.FORMATS[form.format].has_side_arrays:
        return ScaledTensor
    return _KINDS.get(form.format, Tensor)


# What stores weights uses these two, and so needs to know no format.


def _specs(form: Form, shape: Shape) -> dict[str, Spec]:
    """The arrays that `Packed.unpack` gives for weights of this shape, by name."""
    kind = _kind_of(form)
    return kind._specs(form, kind._USUAL_LAYOUT, shape)


def _from_arrays(form: Form, arrays: Sequence[Any]) -> Tensor:
    """A checked view of arrays in the order of `_specs`."""
    kind = _kind_of(form)
    return kind._view(form, kind._USUAL_LAYOUT, arrays)
