"""What a call borrows from the library of its arrays: above all, results of their kind."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tilemul import _core, _describe
from tilemul._types import BF16, F32, Shape, numpy_bfloat16

# The storage of each type, by its code. bf16 is held as its bits.
_STORAGE = tuple(map(np.dtype, ("f4", "f2", "u2", "u1", "u1")))


class Library:
    """Makes NumPy arrays. Subclasses make those of other libraries."""

    is_torch = False
    is_gpu = False  # see _gpu.py

    if TYPE_CHECKING:

        def describe(self, x: Any, name: str) -> object:
            """Describes any array, for a call that this library runs."""

    else:
        describe = staticmethod(_describe.describe)  # a method would add a call each time

    def describe_number(self, value: float) -> object:
        return np.array(_core.float32_bits(value), np.uint32), F32

    def stream(self) -> int:
        """The address of the stream that a call on a GPU joins."""
        raise TypeError("an array on a GPU must have __dlpack_device__")

    def keep_borrowed_arrays(self) -> None:
        """Is called once a call has been queued on a GPU."""

    def allocate(self, shape: Shape, code: int) -> tuple[Any, object]:
        """Returns an array to fill, and its description."""
        array = np.empty(shape, numpy_bfloat16() if code == BF16 else _STORAGE[code])
        return array, (array, code)

    def finish(self, array: Any) -> Any:
        """Turns an array from `allocate`, once it is filled, into what the user gets."""
        return array


class RawLibrary(Library):
    """Makes NumPy arrays that hold bf16 as integers, and so needs no ml_dtypes."""

    def allocate(self, shape: Shape, code: int) -> tuple[Any, object]:
        array = np.empty(shape, _STORAGE[code])
        return array, (array, code)


class DLPackLibrary(RawLibrary):
    def __init__(self, from_dlpack: Callable[[Any], Any]) -> None:
        self._from_dlpack = from_dlpack

    def finish(self, array: Any) -> Any:
        is_bf16 = array.dtype == _STORAGE[BF16]
        return self._from_dlpack(_core.export_as_bf16(array) if is_bf16 else array)


NUMPY = Library()
RAW = RawLibrary()


class Weights:
    """Quantised or packed weights, which describe themselves."""

    def _describe(self, library: Library) -> object:
        raise NotImplementedError

    def _library(self) -> Library:
        raise NotImplementedError
