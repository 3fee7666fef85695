"""Quantised weights whose scales lie in an array of their own: int4, int8, FP8 and NVFP4."""

import math
import numbers
import operator
from typing import Any

import numpy as np

from tilemul import _core
from tilemul._arrays import library_of
from tilemul._describe import is_tensor
from tilemul._formats import FORMATS, Form, Spec
from tilemul._quantized import Tensor, shape_of_bytes
from tilemul._types import BYTES, NAMES, Shape

_SHORTEST_GROUP = 16
_ITEM_BYTES = {"float32": 4, "float16": 2, "bfloat16": 2, "uint8": 1}
_FLOATS = tuple(_ITEM_BYTES)[:3]
# The name of each format's third array, and the types that it may have.
_MODIFIERS = {
    "int4": ("zeros", tuple(_ITEM_BYTES)),
    "int8": ("zeros", tuple(_ITEM_BYTES)),
    "nvfp4": ("tensor_scale", _FLOATS),
}


class ScaledTensor(Tensor):
    """Its side arrays have the rank of its codes. An axis before their last may be 1."""

    _USUAL_LAYOUT = "standard"

    @property
    def nbytes(self) -> int:
        """Of all its arrays together."""
        sides = (_inspect(array, "scales") for array in self._arrays()[1:])
        codes = math.prod(shape_of_bytes(self._data, "codes"))
        return codes + sum(math.prod(shape) * _ITEM_BYTES[type] for shape, type in sides)

    @property
    def block(self) -> tuple[int, int]:
        """The rows, and the weights of each, that share a scale."""
        return self._form.rows, self._form.group or self._shape[-1]

    @property
    def zeros(self) -> Any:
        return None if self.format == "nvfp4" else self._modifiers

    @property
    def tensor_scale(self) -> Any:
        return self._modifiers if self.format == "nvfp4" else None

    def __reduce__(self) -> tuple[Any, ...]:
        return _view, (self.format, self._form.group, self._form.rows, *self._arrays())

    @staticmethod
    def _specs(form: Form, layout: str, shape: Shape) -> dict[str, Spec]:
        specs = {
            "codes": Tensor._specs(form, layout, shape)["blocks"],
            "scales": Spec(_shape_of_side(form, "scales", shape), NAMES.index(form.scales)),
        }
        if form.modifiers and form.format in _MODIFIERS:
            name, _ = _MODIFIERS[form.format]
            specs[name] = Spec(_shape_of_side(form, name, shape), NAMES.index(form.modifiers))
        return specs

    def _adopt(
        self, form: Form, layout: str, data: Any, scales: Any = None, modifiers: Any = None
    ) -> None:
        """The form's types are taken from the arrays."""
        super()._adopt(form, layout, data, scales, modifiers)
        if form.group < 0 or form.group % _SHORTEST_GROUP or form.rows < 1:
            raise ValueError(
                f"a scale serves {form.rows} x {form.group} weights, but that must be at least one"
                f" row, and a multiple of {_SHORTEST_GROUP} along K"
            )
        scale_types = ("uint8",) if form.format == "nvfp4" else _FLOATS
        scale_type, modifier_type = self._type_of_side(scales, "scales", scale_types), ""
        if modifiers is not None:
            if form.format not in _MODIFIERS:
                raise ValueError(f"{form.format} has no array besides its codes and scales")
            modifier_type = self._type_of_side(modifiers, *_MODIFIERS[form.format])
        self._form = Form(form.format, form.group, form.rows, scale_type, modifier_type)

    def _shape_of_weights(self) -> Shape:
        return _shape_of_codes(self._data, self.format)

    def _type_of_side(self, array: Any, name: str, types: tuple[str, ...]) -> str:
        shape, type = _inspect(array, name)
        if type not in types:
            raise TypeError(f"{name} is {type}, but must be {' or '.join(types)}")
        wanted = _shape_of_side(self._form, name, self._shape)
        fits = len(shape) == len(wanted) and shape[-1] == wanted[-1]
        # torch.compile cannot trace `x in (1, y)`, so each is compared on its own.
        if not fits or any(x != 1 and x != y for x, y in zip(shape, wanted, strict=True)):
            rows, group = self.block
            raise ValueError(
                f"the weights are {list(self._shape)}, with a scale for each {rows} x {group}, so"
                f" {name} must be {list(wanted)}, but is {list(shape)}"
            )
        return type


def from_integers(
    codes: Any, scales: Any, zeros: Any = None, *, bits: int, group: int | None
) -> Tensor:
    """A view of weights that are `(code - zero) * scale`, which copies nothing.

    Args:
        codes: uint8, [..., N, K * bits / 8]. They are unsigned, and the low bits come first.
        scales: Floats, [..., N, K / group], rounded up.
        zeros: uint8 or floats, one for each scale. By default they are 2^(bits - 1).
        bits: 4 or 8.
        group: A multiple of 16, or None for whole rows.
    """
    if bits not in (4, 8):
        raise ValueError(f"bits is {bits!r}, but must be 4 or 8")
    length = 0 if group is None else _positive(group, "group")
    return _view(f"int{bits:.0f}", length, 1, codes, scales, zeros)


def from_fp8(data: Any, scales: Any, *, block: tuple[int, int] | None = None) -> Tensor:
    """A view of weights that are E4M3 floats times scales.

    Args:
        data: float8_e4m3fn or uint8, [..., N, K].
        scales: A number, or floats: one, [..., 1, 1] for each matrix, or [..., N] or [..., N, 1]
            for each row. With `block` they are [..., N / block[0], K / block[1]], rounded up.
        block: The weights that share a scale, such as (128, 128). The second is a multiple of 16.
    """
    data = _as_bytes(data)
    if block is None:
        return _view("fp8", 0, 1, data, _for_rows(scales, data, "scales"))
    if len(block) != 2:
        raise ValueError(f"block is {block!r}, but must be two numbers, such as (128, 128)")
    return _view(
        "fp8", _positive(block[1], "block[1]"), _positive(block[0], "block[0]"), data, scales
    )


def from_nvfp4(data: Any, scales: Any, tensor_scale: Any = 1.0) -> Tensor:
    """A view of NVFP4 weights.

    Args:
        data: uint8, [..., N, K / 2], with even elements in the low nibbles.
        scales: float8_e4m3fn or uint8, [..., N, K / 16], not shuffled.
        tensor_scale: A factor, in any shape that `from_fp8`'s scales take without `block`.
    """
    factors = _for_rows(tensor_scale, data, "tensor_scale")
    return _view("nvfp4", _SHORTEST_GROUP, 1, data, _as_bytes(scales), factors)


# Pickles name this function.
def _view(format: str, group: int, rows: int, *arrays: Any) -> Tensor:
    return ScaledTensor._view(Form(format, group, rows), "standard", arrays)


def _positive(value: Any, name: str) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} is {value!r}, but must be an integer")
    if not 0 < (number := operator.index(value)) < 2**60:
        raise ValueError(f"{name} is {number}, but must be positive")
    return number


def _shape_of_codes(codes: Any, name: str) -> Shape:
    format, shape = FORMATS[name], shape_of_bytes(codes, "the codes")
    if not shape or shape[-1] % format.block_bytes:
        raise ValueError(
            f"the codes are {list(shape)}, but {name} needs K to be a multiple of {format.block},"
            f" which takes {format.block_bytes} bytes"
        )
    return (*shape[:-1], shape[-1] // format.block_bytes * format.block)


def _shape_of_side(form: Form, name: str, shape: Shape) -> Shape:
    count = -(-shape[-1] // form.group) if form.group and name != "tensor_scale" else 1
    return (*shape[:-2], *[-(-n // form.rows) for n in shape[-2:-1]], count)


def _name_of_type(x: Any) -> str:
    return str(getattr(x, "dtype", "")).removeprefix("torch.")


def _inspect(x: Any, name: str) -> tuple[Shape, str]:
    """Reads no tensor's memory, so that it can be traced."""
    if is_tensor(x):
        return tuple(x.shape), _name_of_type(x)
    shape, code = _core.inspect_side(library_of(x).describe(x, name), name)
    if code == BYTES and _name_of_type(x).startswith("float8"):
        return shape, _name_of_type(x)
    return shape, NAMES[code]


def _as_bytes(x: Any) -> Any:
    """Other floats of 8 bits mean something else, so only E4M3 passes for bytes."""
    type = _name_of_type(x)
    if type == "float8_e4m3fn":
        return x.view(library_of(x).allocate((0,), BYTES)[0].dtype)
    if type.startswith("float8"):
        raise TypeError(f"an array is {type}, but must be float8_e4m3fn or uint8")
    return x


def _for_rows(factors: Any, codes: Any, name: str) -> Any:
    """Gives the codes' rank to one factor, or to one for each row."""
    rank = len(shape_of_bytes(codes, "data"))
    if isinstance(factors, numbers.Real):
        bits = np.full((1,) * rank, _core.float32_bits(float(factors)), np.uint32)
        if not is_tensor(codes):
            return bits.view(np.float32)
        import torch

        return torch.from_numpy(bits.view(np.float32)).to(codes.device)
    shape, _ = _inspect(factors, name)
    if math.prod(shape) == 1:
        return factors if len(shape) == rank else factors[(0,) * len(shape) + (None,) * rank]
    return factors[..., None] if len(shape) == rank - 1 else factors
