"""Constant weights, laid out once for the kernels."""

import math
import operator
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tilemul import _core, quantized
from tilemul._arrays import describe_weights, library_of, torch_library
from tilemul._formats import FORMATS, Form, Spec
from tilemul._gpu import GpuLibrary
from tilemul._library import NUMPY, RAW, Library, Weights
from tilemul._quantized import Blank, description_of
from tilemul._types import BF16, BYTES, F16, F32, MXFP4, NAMES, Shape

# Version 2 adds the formats besides MXFP4. The rest is written as version 1, for older releases.
_PICKLE_VERSIONS = (1, 2)
_ELEMENTS = {F32: "f4", F16: "f2", BF16: "u2", BYTES: "u1"}
_DTYPES = (*NAMES[:MXFP4], *FORMATS)
_FORM_FIELDS = ("group", "scales", "modifiers")  # that formats with side arrays add


class Packed(Weights):
    """The result of `pack`. It is immutable, and threads may share it."""

    def __init__(self) -> None:
        raise TypeError("packed weights come from tilemul.pack")

    _handle: _core.PackedHandle
    _flags: tuple[bool, bool]  # trans_b and trans_batch_b, as given
    _origin: Library
    _shape: Shape
    _code: int
    _form: Form | None  # of quantised weights, as `unpack` gives them
    _token: Any  # what stands for it in a PyTorch graph, if it came from a tensor

    @property
    def shape(self) -> Shape:
        """That of op(B): [..., K, N]."""
        return self._shape

    @property
    def nbytes(self) -> int:
        return self._handle.nbytes

    def unpack(self) -> Any:
        """The `b` that was packed, bit for bit.

        MXFP4 comes back in the standard layout, and scales that were shared come back for each row.
        """
        return self._unpack_as(self._origin)

    def __getitem__(self, index: int) -> "Packed":
        """One entry of the first batch axis. It shares this memory."""
        if len(self._shape) < 3:
            raise ValueError(f"the packed weights are {list(self._shape)}, with no batch axis")
        position = operator.index(index)
        if not -self._shape[0] <= position < self._shape[0]:
            raise _OutOfRangeError(
                f"index {position} is out of range: the packed weights are {list(self._shape)}"
            )
        part = self._handle.select(position % self._shape[0])
        return _wrap(part, (self._flags[0], False), self._origin, self._form)

    def __repr__(self) -> str:
        return f"tilemul.Packed(shape={self._shape}, dtype={self._type_name()})"

    def __deepcopy__(self, memo: dict[int, Any]) -> "Packed":
        # Nothing can change the weights, so a copy may share them.
        return _wrap(self._handle, self._flags, self._origin, self._form)

    def __reduce__(self) -> tuple[Any, ...]:
        gpu = self._origin if isinstance(self._origin, GpuLibrary) else None
        name, shape = self._type_name(), self._given_shape()
        library = gpu or RAW
        arrays = self._unpack_blank(library).arrays if self._form else [self._unpack_as(library)]
        parts = []
        for part, spec in zip(arrays, _specs_of_parts(name, self._form, shape), strict=True):
            values = gpu.download(part).view(_ELEMENTS[spec.code]) if gpu else part
            parts.append(values.astype("<" + _ELEMENTS[spec.code], copy=False).tobytes())
        state = {
            "dtype": name,
            "shape": shape,
            "trans_b": self._flags[0],
            "trans_batch_b": self._flags[1],
            "torch": self._origin.is_torch,
            "parts": parts,
        }
        if self._form and FORMATS[name].has_side_arrays:
            state |= {field: getattr(self._form, field) for field in _FORM_FIELDS}
        if gpu:
            # Its library decides where this is loaded, as by torch.load's map_location.
            state["beside"] = gpu.allocate((0,), BYTES)[0]
        return _unpickle, (2 if name in FORMATS and self._code != MXFP4 else 1, state)

    def _describe(self, library: Library) -> object:
        return self._handle

    def _library(self) -> Library:
        return self._origin

    def _type_name(self) -> str:
        return self._form.format if self._form else NAMES[self._code]

    def _given_shape(self) -> Shape:
        shape = list(self._shape)
        if self._flags[0] and len(shape) > 1:
            shape[-2], shape[-1] = shape[-1], shape[-2]
        if self._flags[1]:
            shape.insert(0, shape.pop(-2))
        return tuple(shape)

    def _unpack_blank(self, library: Library) -> Blank[quantized.Tensor]:
        assert self._form
        blank = Blank(quantized._kind_of(self._form), self._form, self._given_shape(), library)
        self._handle.unpack(blank.description, *self._flags, library)
        return blank

    def _unpack_as(self, library: Library) -> Any:
        if self._form:
            return self._unpack_blank(library).finish()
        array, description = library.allocate(self._given_shape(), self._code)
        self._handle.unpack(description, *self._flags, library)
        return library.finish(array)


class _OutOfRangeError(IndexError, ValueError):
    """An IndexError ends a loop over the batch, and tilemul's other refusals are ValueErrors."""


def pack(b: Any, *, trans_b: bool = False, trans_batch_b: bool = False) -> Packed:
    """Lays constant weights out once, to pass to `matmul` or `gather_matmul` with neither flag.

    On the CPU, products of few rows get faster, and a row's bits no longer depend on the other
    rows. `b` is an array or a `quantized.Tensor`. It keeps its type, size and device, and may be
    freed afterwards.
    """
    origin = library_of(b)
    flags = (bool(trans_b), bool(trans_batch_b))
    handle = _core.pack(describe_weights(b, "b", origin), *flags, origin)
    # Packed, each row has scales of its own.
    form = b._form._replace(rows=1) if isinstance(b, quantized.Tensor) else None
    return _wrap(handle, flags, origin, form)


def _wrap(
    handle: _core.PackedHandle, flags: tuple[bool, bool], origin: Library, form: Form | None
) -> Packed:
    packed = object.__new__(Packed)
    packed._handle = handle
    packed._flags = flags
    packed._origin = origin
    packed._form = form
    packed._shape, packed._code = _core.inspect(handle, "b")
    packed._token = None
    if origin.is_torch:
        from tilemul._torch.tokens import token_for

        packed._token = token_for(packed, packed._shape)
    return packed


def _specs_of_parts(name: str, form: Form | None, shape: Shape) -> list[Spec]:
    return (
        list(quantized._specs(form, shape).values()) if form else [Spec(shape, NAMES.index(name))]
    )


def _checked_form(state: Any) -> Form | None:
    """Checks every field of a pickle."""

    def require(field: str, holds: Callable[[Any], object], wanted: str) -> Any:
        if not isinstance(state, dict) or field not in state:
            raise ValueError(f"these packed weights are damaged: they have no field {field!r}")
        if not holds(state[field]):
            raise ValueError(
                f"these packed weights are damaged: the field {field!r} is"
                f" {reprlib.repr(state[field])}, but must be {wanted}"
            )
        return state[field]

    def is_list_of(kind: type, x: object) -> bool:
        return isinstance(x, (list, tuple)) and all(type(item) is kind for item in x)

    name = require("dtype", lambda x: x in _DTYPES, f"one of {', '.join(_DTYPES)}")
    shape = require(
        "shape",
        lambda x: is_list_of(int, x) and 0 < len(x) <= 64 and all(0 <= n < 2**63 for n in x),
        "from 1 to 64 extents",
    )
    for flag in ("trans_b", "trans_batch_b", "torch"):
        require(flag, lambda x: type(x) is bool, "True or False")
    require("trans_batch_b", lambda x: not x or len(shape) > 2, f"False for the 'shape' {shape}")
    if "beside" in state:
        require("beside", lambda x: hasattr(x, "__dlpack__"), "an array")
    form = None
    if format := FORMATS.get(name):
        block = format.block
        require("shape", lambda x: x[-1] % block == 0, f"whole blocks of {block} for {name}")
        require("trans_b", lambda x: x or len(shape) == 1, f"True for {name}")
        form = Form(name)
        if format.has_side_arrays:
            types = [NAMES[code] for code in _ELEMENTS]
            form = Form(
                name,
                group=require("group", lambda x: type(x) is int and 0 <= x < 2**60, "a length"),
                scales=require("scales", lambda x: x in types, "a type's name"),
                modifiers=require("modifiers", lambda x: x in ["", *types], "a type's name"),
            )
    specs = _specs_of_parts(name, form, tuple(shape))
    sizes = [math.prod(x.shape) * np.dtype(_ELEMENTS[x.code]).itemsize for x in specs]
    require(
        "parts",
        lambda x: is_list_of(bytes, x) and list(map(len, x)) == sizes,
        f"bytes of the lengths {sizes}, for the 'dtype' {name} and the 'shape' {shape}",
    )
    return form


# Pickles name this function. docs/python.md gives their layout.
def _unpickle(version: int, state: dict[str, Any]) -> Packed:
    if version not in _PICKLE_VERSIONS:
        raise ValueError(
            f"these packed weights have format {version!r}, but this tilemul reads only up to"
            f" {_PICKLE_VERSIONS[-1]}: upgrade it"
        )
    form = _checked_form(state)
    name, shape, parts = state["dtype"], tuple(state["shape"]), state["parts"]
    origin = library_of(state["beside"]) if "beside" in state else NUMPY
    if state["torch"] and not origin.is_gpu:
        try:
            origin = torch_library()
        except ImportError:  # the weights are as good without it
            origin = NUMPY

    def load(part: bytes, extents: Shape, code: int) -> object:
        stored = np.frombuffer(part, "<" + _ELEMENTS[code]).reshape(extents)
        values = stored.astype(_ELEMENTS[code], copy=False)
        return origin.upload(values, code) if isinstance(origin, GpuLibrary) else (values, code)

    specs = _specs_of_parts(name, form, shape)
    arrays = [load(part, *spec) for part, spec in zip(parts, specs, strict=True)]
    description = arrays[0]
    if form:
        description = description_of(form, quantized._kind_of(form)._USUAL_LAYOUT, *arrays)
    flags = (state["trans_b"], state["trans_batch_b"])
    return _wrap(_core.pack(description, *flags, origin), flags, origin, form)
