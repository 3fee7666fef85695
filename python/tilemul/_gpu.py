"""Arrays on a GPU.

A call borrows one library's current stream and its allocator, which frees in that stream's order.
DLPack gives neither, so only PyTorch and CuPy can run a call. Other arrays can be its inputs.
"""

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from tilemul import _core
from tilemul._describe import CUDA, Gpu, capsule_of, describe, gpu_of, is_tensor
from tilemul._library import Library
from tilemul._types import BF16, BYTES, NAMES, Shape, numpy_bfloat16

# As DLPack numbers streams.
_NO_WAIT = -1
_CUDA_DEFAULT_STREAM = 1


def nearest_float32(value: float) -> float:
    """Whatever the thread's rounding mode."""
    return float(np.uint32(_core.float32_bits(value)).view(np.float32))


class _Borrowed(threading.local):
    """The capsules of other libraries' arrays, for the call that this thread is making."""

    def __init__(self) -> None:
        self.capsules: list[object] = []


class GpuLibrary(Library):
    """One library's arrays on one GPU."""

    is_gpu = True

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self._borrowed = _Borrowed()
        self._in_flight: dict[Callable[[], bool], list[object]] = {}

    def is_capturing(self) -> bool:
        """Whether the stream is recording a graph."""
        raise NotImplementedError

    def mark_stream(self) -> Callable[[], bool]:
        """Returns a test of whether all that the stream now holds has run. Neither waits."""
        raise NotImplementedError

    def keep_borrowed_arrays(self) -> None:
        """Their own library knows nothing of our stream, and would reuse their memory at once."""
        capsules = self._borrowed.capsules
        if not (capsules or self._in_flight):
            return
        self._borrowed.capsules = []
        # A graph's inputs are its owner's to keep, and a capture allows no test of an event.
        if self.is_capturing():
            return
        for has_run in list(self._in_flight):
            if has_run():
                self._in_flight.pop(has_run, None)
        if capsules:
            self._in_flight[self.mark_stream()] = capsules

    def download(self, array: Any) -> Any:
        """Copies a dense array to NumPy bytes, and waits for that."""
        raise NotImplementedError

    def upload(self, values: Any, code: int) -> object:
        """Describes a copy of a dense NumPy array that holds the bits of this type."""
        raise NotImplementedError

    def describe_foreign(self, x: Any, name: str) -> object:
        """Has the array's own library make our stream wait until the array is ready."""
        if gpu_of(x) != self.gpu:
            return describe(x, name)  # the call is refused, with both devices named
        stream = self.stream()
        if stream == 0 and self.gpu[0] == CUDA:
            stream = _CUDA_DEFAULT_STREAM
        capsule = capsule_of(x.detach() if is_tensor(x) else x, name, stream=stream)
        self._borrowed.capsules.append(capsule)
        return capsule


class _CuPyLibrary(GpuLibrary):
    def __init__(self, gpu: Gpu, cupy: Any) -> None:
        super().__init__(gpu)
        self._cupy = cupy

    def stream(self) -> int:
        return int(self._cupy.cuda.get_current_stream(self.gpu[1]).ptr)

    def is_capturing(self) -> bool:
        # CuPy cannot ask this of ROCm.
        stream = self._cupy.cuda.get_current_stream(self.gpu[1])
        return self.gpu[0] == CUDA and bool(stream.is_capturing())

    def mark_stream(self) -> Callable[[], bool]:
        with self._cupy.cuda.Device(self.gpu[1]):
            event = self._cupy.cuda.Event(disable_timing=True)
            event.record()
        return lambda: bool(event.done)

    def describe(self, x: Any, name: str) -> object:
        if isinstance(x, self._cupy.ndarray):
            return capsule_of(x, name, stream=_NO_WAIT)
        return self.describe_foreign(x, name)

    def describe_number(self, value: float) -> object:
        with self._cupy.cuda.Device(self.gpu[1]):
            return self.describe(self._cupy.full((), nearest_float32(value), np.float32), "bias")

    def allocate(self, shape: Shape, code: int) -> tuple[Any, object]:
        with self._cupy.cuda.Device(self.gpu[1]):
            array = self._cupy.empty(shape, _numpy_dtype(code))
        return array, self.describe(array, "out")

    def download(self, array: Any) -> Any:
        with self._cupy.cuda.Device(self.gpu[1]):
            return array.get().reshape(-1).view(np.uint8)

    def upload(self, values: Any, code: int) -> object:
        with self._cupy.cuda.Device(self.gpu[1]):
            return self.describe(self._cupy.asarray(values.view(_numpy_dtype(code))), "b")


def _numpy_dtype(code: int) -> Any:
    return numpy_bfloat16() if code == BF16 else np.uint8 if code == BYTES else NAMES[code]


class _OtherLibrary(GpuLibrary):
    """Can tell the shapes of its arrays, and refuses to run a call."""

    def __init__(self, gpu: Gpu, kind: type) -> None:
        super().__init__(gpu)
        self._refusal = (
            f"tilemul cannot reach the stream and the allocator of a {kind.__module__}."
            f"{kind.__qualname__} on a GPU: pass it through torch.from_dlpack or cupy.from_dlpack"
        )

    def describe(self, x: Any, name: str) -> object:
        return capsule_of(x, name, stream=_NO_WAIT) if gpu_of(x) else describe(x, name)

    def stream(self) -> int:
        raise TypeError(self._refusal)

    def allocate(self, shape: Shape, code: int) -> tuple[Any, object]:
        raise TypeError(self._refusal)


_cupy_library = functools.cache(_CuPyLibrary)


def library_on(gpu: Gpu, x: Any) -> GpuLibrary:
    """The library of an array that is not a tensor."""
    cupy = sys.modules.get("cupy")
    if cupy is not None and isinstance(x, cupy.ndarray):
        return _cupy_library(gpu, cupy)
    return _OtherLibrary(gpu, type(x))
