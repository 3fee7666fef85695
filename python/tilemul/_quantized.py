"""Quantised weights in arrays of bytes.

`Tensor` holds GGUF's blocks, which every format has. A format with more layouts subclasses it.
"""

import math
from typing import Any, Generic, TypeVar

import numpy as np

from tilemul import _core
from tilemul._arrays import library_of
from tilemul._describe import is_tensor
from tilemul._formats import Format, format_named
from tilemul._library import Library, Weights
from tilemul._types import BYTES, Shape, float_code

LAYOUTS = {"standard": 0, "aiter": 2, "gguf": 3, "nvidia": 4}

Kind = TypeVar("Kind", bound="Tensor")


class Tensor(Weights):
    """A view of quantised weights of shape [..., N, K]. As `b` it needs `trans_b`."""

    _USUAL_LAYOUT = "gguf"  # what quantising and unpacking give

    def __init__(self) -> None:
        raise TypeError("quantised weights come from tilemul.quantized.from_gguf or quantize")

    @property
    def format(self) -> str:
        """In lower case, such as "q4_k"."""
        return self._format.name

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
    def _view(cls: type[Kind], format: Format, layout: str, data: Any, scales: Any = None) -> Kind:
        tensor = object.__new__(cls)
        tensor._adopt(format, layout, data, scales)
        return tensor

    @staticmethod
    def _shapes_of_arrays(format: Format, layout: str, shape: Shape) -> list[Shape]:
        """Of the data, and of the scales if they lie apart."""
        return [(*shape[:-1], shape[-1] // format.block * format.block_bytes)]

    def _adopt(self, format: Format, layout: str, data: Any, scales: Any) -> None:
        self._format = format
        self._layout = layout
        self._data = data
        self._scales = scales
        self._shape = self._shape_of_weights()

    def _shape_of_weights(self) -> Shape:
        """Checks that the arrays fit the format."""
        format, blocks = self._format, shape_of_bytes(self._data, "blocks")
        if not blocks or blocks[-1] % format.block_bytes:
            raise ValueError(
                f"blocks is {list(blocks)}, but its last axis must be a multiple of"
                f" {format.block_bytes}, the bytes in a block of {format.name}"
            )
        return (*blocks[:-1], blocks[-1] // format.block_bytes * format.block)

    def _arrays(self) -> list[Any]:
        return [self._data] if self._scales is None else [self._data, self._scales]

    def _describe(self, library: Library) -> object:
        data = library.describe(self._data, "data")
        scales = None if self._scales is None else library.describe(self._scales, "scales")
        return description_of(self._format, self._layout, data, scales)

    def _library(self) -> Library:
        return library_of(self._data)


class Blank(Generic[Kind]):
    """New storage for a Tensor, which a call fills through `description`."""

    def __init__(
        self, kind: type[Kind], format: Format, shape: Shape, library: Library, layout: str = ""
    ) -> None:
        self._kind = kind
        self._format = format
        self._layout = layout or kind._USUAL_LAYOUT
        self._library = library
        shapes = kind._shapes_of_arrays(format, self._layout, shape)
        self._arrays, parts = zip(*(library.allocate(each, BYTES) for each in shapes), strict=True)
        self.description = description_of(format, self._layout, *parts)

    def finish(self) -> Kind:
        arrays = map(self._library.finish, self._arrays)
        return self._kind._view(self._format, self._layout, *arrays)


def description_of(format: Format, layout: str, data: object, scales: object = None) -> object:
    """Of the weights, from those of their arrays."""
    return data, scales, LAYOUTS[layout], format.code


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
    return Tensor._view(format_named(format), "gguf", blocks)
