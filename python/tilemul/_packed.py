"""Constant weights, laid out once for the kernels."""

import math
import operator
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tilemul import _core, quantized
from tilemul._arrays import describe_weights, library_of, torch_library
from tilemul._formats import FORMATS, Form
from tilemul._gpu import GpuLibrary
from tilemul._library import NUMPY, RAW, Library, Weights
from tilemul._quantized import Blank, description_of
from tilemul._types import BYTES, MXFP4, NAMES, Shape

# Version 2 adds GGUF's formats. The rest is still written as version 1, for older releases to read.
_PICKLE_VERSIONS = (1, 2)
_ELEMENTS = {"float32": "f4", "float16": "f2", "bfloat16": "u2"} | dict.fromkeys(FORMATS, "u1")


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
        """The `b` that was packed, bit for bit. MXFP4 comes back in the standard layout."""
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
        plain = self._unpack_as(gpu or RAW)
        name = self._type_name()
        parts = plain._arrays() if name in FORMATS else [plain]
        if gpu:
            parts = [gpu.download(part).view(_ELEMENTS[name]) for part in parts]
        state = {
            "dtype": name,
            "shape": tuple(plain.shape),
            "trans_b": self._flags[0],
            "trans_batch_b": self._flags[1],
            "torch": self._origin.is_torch,
            "parts": [p.astype("<" + _ELEMENTS[name], copy=False).tobytes() for p in parts],
        }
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

    def _unpack_as(self, library: Library) -> Any:
        if form := self._form:
            blank = Blank(quantized._kind_of(form), form, self._given_shape(), library)
            self._handle.unpack(blank.description, *self._flags, library)
            return blank.finish()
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


def _check_fields(state: Any) -> None:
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

    name = require("dtype", lambda x: x in list(_ELEMENTS), f"one of {', '.join(_ELEMENTS)}")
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
    sizes = [math.prod(shape) * np.dtype(_ELEMENTS[name]).itemsize]
    if format := FORMATS.get(name):
        block = format.block
        require("shape", lambda x: x[-1] % block == 0, f"whole blocks of {block} for {name}")
        require("trans_b", lambda x: x or len(shape) == 1, f"True for {name}")
        sizes = [math.prod(x.shape) for x in quantized._specs(Form(name), tuple(shape)).values()]
    require(
        "parts",
        lambda x: is_list_of(bytes, x) and list(map(len, x)) == sizes,
        f"bytes of the lengths {sizes}, for the 'dtype' {name} and the 'shape' {shape}",
    )


# Pickles name this function. docs/python.md gives their layout.
def _unpickle(version: int, state: dict[str, Any]) -> Packed:
    if version not in _PICKLE_VERSIONS:
        raise ValueError(
            f"these packed weights have format {version!r}, but this tilemul reads only up to"
            f" {_PICKLE_VERSIONS[-1]}: upgrade it"
        )
    _check_fields(state)
    name, shape, parts = state["dtype"], tuple(state["shape"]), state["parts"]
    origin = library_of(state["beside"]) if "beside" in state else NUMPY
    if state["torch"] and not origin.is_gpu:
        try:
            origin = torch_library()
        except ImportError:  # the weights are as good without it
            origin = NUMPY

    def load(part: bytes, extents: Shape, code: int) -> object:
        stored = np.frombuffer(part, "<" + _ELEMENTS[name]).reshape(extents)
        values = stored.astype(_ELEMENTS[name], copy=False)
        return origin.upload(values, code) if isinstance(origin, GpuLibrary) else (values, code)

    description: object
    form = Form(name) if name in FORMATS else None
    if form:
        specs = quantized._specs(form, shape).values()
        arrays = (load(part, *spec) for part, spec in zip(parts, specs, strict=True))
        description = description_of(form, quantized._kind_of(form)._USUAL_LAYOUT, *arrays)
    else:
        description = load(parts[0], shape, NAMES.index(name))
    flags = (state["trans_b"], state["trans_batch_b"])
    return _wrap(_core.pack(description, *flags, origin), flags, origin, form)
