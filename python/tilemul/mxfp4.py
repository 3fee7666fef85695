"""MXFP4 weights: blocks of 32 four-bit values along the last axis, each with one scale.

w = tilemul.mxfp4.quantize(weights)                  # [N, K]
y = tilemul.matmul(x, w, trans_b=True)
"""

from typing import Any, Literal

import numpy as np

from tilemul import _arrays, _core, _types
from tilemul._describe import is_tensor
from tilemul._library import Library, Weights

__all__ = ["Tensor", "from_aiter", "from_gguf", "from_nvidia", "quantize"]

_Layout = Literal["standard", "aiter", "gguf", "nvidia"]
_LAYOUTS = {"standard": 0, "aiter": 2, "gguf": 3, "nvidia": 4}
_RULES = {"even": 0, "floor": 1, "ceil": 2, "rceil": 3}
_BLOCK = 32
_BLOCK_BYTES = 16
_GGUF_BLOCK_BYTES = 17
_SCALE_TILES = {"aiter": (32, 8), "nvidia": (128, 4)}  # the rows and blocks that are padded to


class Tensor(Weights):
    """A view of MXFP4 weights of shape [..., N, K].

    Args:
        data: uint8, [..., K/2] or [..., K/32, 16], with even elements in the low nibbles.
        scales: uint8, [..., K/32].
    """

    def __init__(self, data: Any, scales: Any) -> None:
        self._adopt(data, scales, "standard")

    @property
    def data(self) -> Any:
        return self._data

    @property
    def scales(self) -> Any:
        """None in the gguf layout, which has them among the data."""
        return self._scales

    @property
    def shape(self) -> tuple[int, ...]:
        """Counts elements, not bytes."""
        return self._shape

    @property
    def layout(self) -> str:
        return self._layout

    def to_layout(self, name: _Layout) -> "Tensor":
        """The same values in the standard, aiter, gguf or nvidia layout."""
        _types.choose(_LAYOUTS, name, "the layout")
        if name == self._layout:
            return self
        library = self._library()
        source = self._describe(library)
        blank = _Blank(self._shape, name, library)
        _core.convert(source, blank.description, 0, library)
        return blank.finish()

    def dequantize(self, dtype: Any = np.float32) -> Any:
        """The values as float32, float16 or bfloat16, in an array of the data's kind."""
        library = self._library()
        array, description = library.allocate(self._shape, _types.float_code(dtype, "dtype"))
        _core.dequantize(self._describe(library), description, 0, library)
        return library.finish(array)

    def __repr__(self) -> str:
        return f"tilemul.mxfp4.Tensor(shape={self._shape}, layout={self._layout!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _view, (self._data, self._scales, self._layout)

    def _adopt(self, data: Any, scales: Any, layout: str) -> None:
        self._data = data
        self._scales = scales
        self._layout = layout
        data_shape = _shape_of_bytes(data, "data")
        if layout == "gguf":
            self._shape = _shape_of_gguf(data_shape)
        else:
            self._shape = _shape_of_parts(data_shape, _shape_of_bytes(scales, "scales"), layout)

    def _describe(self, library: Library) -> object:
        scales = None if self._scales is None else library.describe(self._scales, "scales")
        return library.describe(self._data, "data"), scales, _LAYOUTS[self._layout]

    def _library(self) -> Library:
        return _arrays.library_of(self._data)


def quantize(x: Any, rule: Literal["even", "floor", "ceil", "rceil"] = "even") -> Tensor:
    """Rounds floats, whose last axis is a multiple of 32, to MXFP4 in the standard layout.

    Args:
        rule: How a block's scale is chosen: `even` as in AITER's Triton quantiser, `floor` as
            in the OCP specification, `ceil`, or `rceil` as in NVIDIA's recipe and AITER's HIP ones.
    """
    number = _types.choose(_RULES, rule, "rule")
    library = _arrays.library_of(x)
    source = library.describe(x, "x")
    shape, _ = _core.inspect(source, "x")
    if not shape or shape[-1] % _BLOCK:
        raise ValueError(f"x is {list(shape)}, but its last axis must be a multiple of {_BLOCK}")
    blank = _Blank(shape, "standard", library)
    _core.quantize(source, blank.description, number, library)
    return blank.finish()


def from_aiter(data: Any, scales: Any) -> Tensor:
    """A view of the results of AITER's `shuffle_weight`, in its default layout, and `e8m0_shuffle`.

    AITER's other shuffles, such as that of gate and up together, have the same shapes. They cannot
    be told from this one, and would be read as other weights.
    """
    return _view(data, scales, "aiter")


def from_gguf(blocks: Any) -> Tensor:
    """A view of GGUF's blocks of 17 bytes, as uint8 [..., N, 17 * K/32]."""
    return _view(blocks, None, "gguf")


def from_nvidia(data: Any, scales: Any) -> Tensor:
    """A view of standard data, with scales in the tiles of torchao's `to_blocked`."""
    return _view(data, scales, "nvidia")


# Pickles name this function.
def _view(data: Any, scales: Any, layout: str) -> Tensor:
    tensor = object.__new__(Tensor)
    if layout in _SCALE_TILES:
        scales = _as_tiled_matrices(data, scales, layout)
    tensor._adopt(data, scales, layout)
    return tensor


class _Blank:
    """New storage for a Tensor."""

    def __init__(self, shape: tuple[int, ...], layout: str, library: Library) -> None:
        if len(shape) < 2 and layout in _SCALE_TILES:
            raise ValueError(
                f"the weights are {list(shape)}, but the {layout} layout needs two axes"
            )
        rank = min(len(shape), 2)
        extents = _core.mxfp4_extents(_LAYOUTS[layout], shape[-2] if rank == 2 else 1, shape[-1])
        data_shape, scale_shape = (shape[:-2] + pair[-rank:] for pair in extents)
        self._layout = layout
        self._library = library
        self._data, data = library.allocate(data_shape, _types.BYTES)
        self._scales: Any
        self._scales, scales = (
            (None, None) if layout == "gguf" else library.allocate(scale_shape, _types.BYTES)
        )
        self.description = (data, scales, _LAYOUTS[layout])

    def finish(self) -> Tensor:
        scales = None if self._scales is None else self._library.finish(self._scales)
        return _view(self._library.finish(self._data), scales, self._layout)


def _shape_of_bytes(x: Any, name: str) -> tuple[int, ...]:
    if is_tensor(x):
        from tilemul._torch.describe import shape_of_bytes

        return shape_of_bytes(x, name)
    return _core.inspect_bytes(_arrays.library_of(x).describe(x, name), name)


def _shape_of_gguf(blocks: tuple[int, ...]) -> tuple[int, ...]:
    if not blocks or blocks[-1] % _GGUF_BLOCK_BYTES:
        raise ValueError(f"blocks is {list(blocks)}, but its last axis must be a multiple of 17")
    return (*blocks[:-1], blocks[-1] // _GGUF_BLOCK_BYTES * _BLOCK)


def _round_up(value: int, multiple: int) -> int:
    return (value + multiple - 1) // multiple * multiple


def _as_tiled_matrices(data: Any, scales: Any, layout: str) -> Any:
    """Shuffled scales often come flat, since their rows and columns mean nothing."""
    data_shape = _shape_of_bytes(data, "data")
    scale_shape = _shape_of_bytes(scales, "scales")
    if len(data_shape) < 2 or len(scale_shape) != len(data_shape) - 1 or not scale_shape[-1]:
        return scales
    columns = _round_up(data_shape[-1] // _BLOCK_BYTES, _SCALE_TILES[layout][1])
    if not columns or scale_shape[-1] % columns or not hasattr(scales, "reshape"):
        return scales
    return scales.reshape((*scale_shape[:-1], scale_shape[-1] // columns, columns))


def _shape_of_parts(data: tuple[int, ...], scales: tuple[int, ...], layout: str) -> tuple[int, ...]:
    rows = data
    if (
        layout == "standard"
        and scales
        and len(data) == len(scales) + 1
        and data[-1] == _BLOCK_BYTES
    ):
        rows = (*data[:-2], data[-2] * _BLOCK_BYTES)
    if not rows or rows[-1] % _BLOCK_BYTES:
        raise ValueError(f"data is {list(data)}, but a row must be whole blocks of 16 bytes")
    blocks = rows[-1] // _BLOCK_BYTES
    wanted = (*rows[:-1], blocks)
    if layout in _SCALE_TILES:
        if len(rows) < 2:
            raise ValueError(f"data is {list(data)}, but the {layout} layout needs two axes")
        if layout == "aiter" and (rows[-2] % 16 or blocks % 2):
            raise ValueError(
                f"data is {list(data)}, but the aiter layout needs N to be a multiple of 16,"
                " and K of 64"
            )
        # The scales may have more whole tiles of rows than they need.
        tile_rows, tile_blocks = _SCALE_TILES[layout]
        given = scales[-2] if len(scales) >= 2 else 0
        wanted = (
            *rows[:-2],
            _round_up(max(rows[-2], given), tile_rows),
            _round_up(blocks, tile_blocks),
        )
    if scales != wanted:
        raise ValueError(
            f"data is {list(data)}, so in the {layout} layout scales must be {list(wanted)},"
            f" but is {list(scales)}"
        )
    return (*rows[:-1], blocks * _BLOCK)
