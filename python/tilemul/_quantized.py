"""Quantised weights in arrays of bytes.

`Tensor` holds GGUF's blocks, which every format has. A format with more layouts subclasses it.
"""

import math
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from tilemul import _core
from tilemul._arrays import library_of
from tilemul._describe import is_tensor
from tilemul._formats import FORMATS, Form, Format, Spec, format_named
from tilemul._library import Library, Weights
from tilemul._types import BYTES, Shape, float_code

LAYOUTS = {"standard": 0, "aiter": 2, "gguf": 3, "nvidia": 4}

Kind = TypeVar("Kind", bound="Tensor")


class Tensor(Weights):
    """A view of quantised weights of shape [..., N, K]. As `b` it needs `trans_b`."""

    _USUAL_LAYOUT = "gguf"  # what quantising and unpacking give

    def __init__(self) -> None:
        raise TypeError("quantised weights come from the functions of tilemul.quantized")

    @property
    def format(self) -> str:
        """In lower case, such as "q4_k"."""
        return self._form.format

    @property
    def shape(self) -> Shape:
        """Counts elements, not bytes."""
        return self._shape

    @property
    def nbytes(self) -> int:
        """Of the data and the scales together."""
        return sum(math.prod(shape_of_bytes(array, "data")) for array in self._arrays())

    @property
    def data(self) -> Any:
        return self._data

    @property
    def scales(self) -> Any:
        """None in the gguf layout, which has them among the data."""
        return self._scales

    @property
    def layout(self) -> str:
        return self._layout

    def dequantize(self, dtype: Any = np.float32) -> Any:
        """The values as float32, float16 or bfloat16, in an array of the data's kind."""
        library = self._library()
        array, description = library.allocate(self._shape, float_code(dtype, "dtype"))
        _core.dequantize(self._describe(library), description, library)
        return library.finish(array)

    def __repr__(self) -> str:
        return f"tilemul.quantized.Tensor(shape={self._shape}, format={self.format!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.format, self._data)

    @classmethod
    def _view(cls: type[Kind], form: Form, layout: str, arrays: Sequence[Any]) -> Kind:
        tensor = object.__new__(cls)
        tensor._adopt(form, layout, *arrays)
        return tensor

    @staticmethod
    def _specs(form: Form, layout: str, shape: Shape) -> dict[str, Spec]:
        """The arrays of weights of this shape, by name, in the order of `_arrays`."""
        format = FORMATS[form.format]
        return {
            "blocks": Spec((*shape[:-1], shape[-1] // format.block * format.block_bytes), BYTES)
        }

    def _adopt(
        self, form: Form, layout: str, data: Any, scales: Any = None, modifiers: Any = None
    ) -> None:
        self._form = form
        self._layout = layout
        self._data = data
        self._scales = scales
        self._modifiers = modifiers
        self._shape = self._shape_of_weights()

    def _shape_of_weights(self) -> Shape:
        """Checks that the arrays fit the format."""
        format, blocks = FORMATS[self.format], shape_of_bytes(self._data, "blocks")
        if not blocks or blocks[-1] % format.block_bytes:
            raise ValueError(
                f"blocks is {list(blocks)}, but its last axis must be a multiple of"
                f" {format.block_bytes}, the bytes in a block of {format.name}"
            )
        return (*blocks[:-1], blocks[-1] // format.block_bytes * format.block)

    def _arrays(self) -> list[Any]:
        return [x for x in (self._data, self._scales, self._modifiers) if x is not None]

    def _describe(self, library: Library) -> object:
        parts = map(library.describe, self._arrays(), ("data", "scales", "zeros"))
        return description_of(self._form, self._layout, *parts)

    def _library(self) -> Library:
        return library_of(self._data)


class Blank(Generic[Kind]):
    """New storage for a Tensor, which a call fills through `description`."""

    def __init__(
        self, kind: type[Kind], form: Form, shape: Shape, library: Library, layout: str = ""
    ) -> None:
        self._kind = kind
        self._form = form
        self._layout = layout or kind._USUAL_LAYOUT
        self._library = library
        specs = kind._specs(form, self._layout, shape).values()
        self.arrays, parts = zip(*(library.allocate(*spec) for spec in specs), strict=True)
        self.description = description_of(form, self._layout, *parts)

    def finish(self) -> Kind:
        arrays = list(map(self._library.finish, self.arrays))
        return self._kind._view(self._form, self._layout, arrays)


def description_of(
    form: Form, layout: str, data: object, scales: object = None, modifiers: object = None
) -> object:
    """Of the weights, from those of their arrays."""
    return (
        data,
        scales,
        LAYOUTS[layout],
        FORMATS[form.format].code,
        modifiers,
        form.group,
        form.rows,
    )


def shape_of_bytes(x: Any, name: str) -> Shape:
    if is_tensor(x):
        from tilemul._torch import describe

        return describe.shape_of_bytes(x, name)
    return _core.inspect_bytes(library_of(x).describe(x, name), name)


def shape_to_quantize(source: object, format: Format) -> Shape:
    """Checks the description of the floats `x`."""
    shape, _ = _core.inspect(source, "x")
    if not shape or shape[-1] % format.block:
        raise ValueError(
            f"x is {list(shape)}, but its last axis must be a multiple of {format.block},"
            f" the weights in a block of {format.name}"
        )
    return shape


# Pickles name this function.
def _unpickle(format: str, blocks: Any) -> Tensor:
    return Tensor._view(Form(format_named(format).name), "gguf", [blocks])
