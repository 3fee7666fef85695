"""MXFP4 weights: blocks of 32 four-bit values along the last axis, each with one scale.

w = tilemul.mxfp4.quantize(weights)                  # [N, K]
y = tilemul.matmul(x, w, trans_b=True)
"""

from typing import Any, Literal

from tilemul import _arrays, _core, _quantized, _types
from tilemul._formats import FORMATS, Form, Spec
from tilemul._quantized import LAYOUTS, Blank, shape_of_bytes

__all__ = ["Tensor", "from_aiter", "from_gguf", "from_nvidia", "quantize"]

_Layout = Literal["standard", "aiter", "gguf", "nvidia"]
_FORMAT = FORMATS["mxfp4"]
_FORM = Form("mxfp4")
_RULES = {"even": 0, "floor": 1, "ceil": 2, "rceil": 3}
_BLOCK_BYTES = 16  # without its scale
_SCALE_TILES = {"aiter": (32, 8), "nvidia": (128, 4)}  # the rows and blocks that are padded to


class Tensor(_quantized.Tensor):
    """A view of MXFP4 weights of shape [..., N, K].

    Args:
        data: uint8, [..., K/2] or [..., K/32, 16], with even elements in the low nibbles.
        scales: uint8, [..., K/32].
    """

    _USUAL_LAYOUT = "standard"

    def __init__(self, data: Any, scales: Any) -> None:
        self._adopt(_FORM, "standard", data, scales)

    def to_layout(self, name: _Layout) -> "Tensor":
        """The same values in the standard, aiter, gguf or nvidia layout."""
        _types.choose(LAYOUTS, name, "the layout")
        if name == self._layout:
            return self
        library = self._library()
        source = self._describe(library)
        blank = Blank(Tensor, _FORM, self._shape, library, name)
        _core.mxfp4_convert(source, blank.description, 0, library)
        return blank.finish()

    def __repr__(self) -> str:
        return f"tilemul.mxfp4.Tensor(shape={self._shape}, layout={self._layout!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _view, (self._data, self._scales, self._layout)

    @staticmethod
    def _specs(form: Form, layout: str, shape: _types.Shape) -> dict[str, Spec]:
        if len(shape) < 2 and layout in _SCALE_TILES:
            raise ValueError(
                f"the weights are {list(shape)}, but the {layout} layout needs two axes"
            )
        rank = min(len(shape), 2)
        extents = _core.mxfp4_extents(LAYOUTS[layout], shape[-2] if rank == 2 else 1, shape[-1])
        data, scales = (Spec(shape[:-2] + pair[-rank:], _types.BYTES) for pair in extents)
        return {"blocks": data} if layout == "gguf" else {"blocks": data, "scales": scales}

    def _shape_of_weights(self) -> _types.Shape:
        if self._layout == "gguf":
            return super()._shape_of_weights()
        data, scales = shape_of_bytes(self._data, "data"), shape_of_bytes(self._scales, "scales")
        return _shape_of_parts(data, scales, self._layout)


def quantize(x: Any, rule: Literal["even", "floor", "ceil", "rceil"] = "even") -> Tensor:
    """Rounds floats, whose last axis is a multiple of 32, to MXFP4 in the standard layout.

    Args:
        rule: How a block's scale is chosen: `even` as in AITER's Triton quantiser, `floor` as
            in the OCP specification, `ceil`, or `rceil` as in NVIDIA's recipe and AITER's HIP ones.
    """
    number = _types.choose(_RULES, rule, "rule")
    library = _arrays.library_of(x)
    source = library.describe(x, "x")
    blank = Blank(Tensor, _FORM, _quantized.shape_to_quantize(source, _FORMAT), library)
    _core.mxfp4_quantize(source, blank.description, number, library)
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
    if layout in _SCALE_TILES:
        scales = _as_tiled_matrices(data, scales, layout)
    return Tensor._view(_FORM, layout, [data, scales])


def _round_up(value: int, multiple: int) -> int:
    return (value + multiple - 1) // multiple * multiple


def _as_tiled_matrices(data: Any, scales: Any, layout: str) -> Any:
    """Shuffled scales often come flat, since their rows and columns mean nothing."""
    data_shape = shape_of_bytes(data, "data")
    scale_shape = shape_of_bytes(scales, "scales")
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
    return (*rows[:-1], blocks * _FORMAT.block)
