"""Describes other libraries' arrays to the extension module.

bindings/operand.hpp lists the forms that a description takes. It keeps its array alive.
"""

import sys
from typing import Any

import numpy as np

from tilemul._types import KNOWN_DTYPES, code_of_dtype

Gpu = tuple[int, int]  # DLPack's type of device, and its index

CUDA, ROCM, _CUDA_MANAGED = 2, 10, 13
_GPU_KINDS = {CUDA: CUDA, _CUDA_MANAGED: CUDA, ROCM: ROCM}


def is_tensor(x: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def gpu_of(x: Any) -> Gpu | None:
    kind, index = x.__dlpack_device__() if hasattr(x, "__dlpack_device__") else (None, 0)
    return (_GPU_KINDS[kind], index) if kind in _GPU_KINDS else None


def has_broken_strides(x: Any) -> bool:
    """Whether a NumPy array steps by parts of elements, as a field of packed records does."""
    return not x.flags.aligned and any(
        stride % x.itemsize and extent > 1
        for stride, extent in zip(x.strides, x.shape, strict=True)
    )


def describe(x: Any, name: str) -> object:
    """Describes an array. Only one with broken strides, which no view can express, is copied."""
    if type(x) is np.ndarray:
        code = KNOWN_DTYPES.get(x.dtype)
        if code is not None and x.flags.aligned:
            return x, code
        return (x.copy() if has_broken_strides(x) else x), code_of_dtype(x.dtype, name)
    if isinstance(x, (np.ndarray, np.generic)):
        if hasattr(x, "mask"):
            raise TypeError(f"{name} is a masked array, whose mask would be ignored")
        return describe(np.asarray(x), name)
    if is_tensor(x):
        from tilemul._torch.describe import describe_tensor

        return describe_tensor(x, name)
    if not hasattr(x, "__dlpack__"):
        kind = f"{type(x).__module__}.{type(x).__qualname__}".removeprefix("builtins.")
        raise TypeError(f"{name} is a {kind}, but must be a NumPy array or have DLPack")
    return capsule_of(x, name)


def capsule_of(x: Any, name: str, **options: int) -> object:
    try:
        try:
            return x.__dlpack__(max_version=(1, 0), **options)
        except TypeError:  # it predates the versions
            return x.__dlpack__(**options)
    except BufferError as error:
        raise TypeError(f"{name} cannot be shared through DLPack: {error}") from error
