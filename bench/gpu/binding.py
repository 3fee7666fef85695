"""tilemul's C ABI for PyTorch's CUDA tensors, as far as the race and the checks need it."""

import ctypes
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_float, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import torch

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
CUDA = 1


class View(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("device_type", c_int32),
        ("device_index", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("flags", ctypes.c_uint32),
        ("layout", c_int32),
        ("layout_data", c_void_p),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("alpha", c_float),
        ("beta", c_float),
        ("transposes", c_int32 * 4),
        ("bias", POINTER(View)),
        ("activation", c_int32),
        ("stream", c_void_p),
        ("workspace", c_void_p),
        ("workspace_size", c_size_t),
        ("executor", c_void_p),
    )


def view_of(tensor: torch.Tensor) -> View:
    axes = c_int64 * tensor.dim()
    dtype = list(DTYPES.values()).index(tensor.dtype)
    shape, strides = axes(*tensor.shape), axes(*tensor.stride())
    return View(tensor.data_ptr(), dtype, CUDA, tensor.device.index, tensor.dim(), shape, strides)


class Tilemul:
    """A context on cuda:0. Calls go to PyTorch's current stream."""

    def __init__(self, library: Path) -> None:
        self.library = ctypes.CDLL(str(library))
        self.library.tilemul_last_error.restype = c_char_p
        self.context = c_void_p()
        self.check(self.library.tilemul_context_create(b"cuda:0", byref(self.context)))

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.library.tilemul_last_error().decode())

    def arguments(self, *operands: torch.Tensor, options: Options) -> list[Any]:
        return [self.context, *(byref(view_of(tensor)) for tensor in operands), byref(options)]

    def explain(self, a: torch.Tensor, b: torch.Tensor, y: torch.Tensor) -> str:
        text = c_char_p()
        arguments = self.arguments(a, b, y, options=Options(ctypes.sizeof(Options), 1, 1))
        self.check(self.library.tilemul_explain(*arguments, byref(text)))
        return (text.value or b"").decode()

    def bind(
        self, a: torch.Tensor, b: torch.Tensor, y: torch.Tensor, alpha: float = 1
    ) -> Callable[[], None]:
        """Returns a function that computes y = alpha * a @ b. The caller keeps the tensors."""
        options = Options(ctypes.sizeof(Options), alpha, 1)
        arguments = self.arguments(a, b, y, options=options)

        def call() -> None:
            options.stream = torch.cuda.current_stream().cuda_stream
            self.check(self.library.tilemul_matmul(*arguments))

        return call
