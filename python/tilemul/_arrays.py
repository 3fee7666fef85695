"""Finds the library that an array belongs to."""

import functools
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from tilemul._describe import gpu_of, is_tensor
from tilemul._gpu import library_on
from tilemul._library import NUMPY, DLPackLibrary, Library, Weights

if TYPE_CHECKING:
    from tilemul._torch.library import TorchLibrary


# Importing takes a microsecond even where the module is loaded, and a call has only a few.
@functools.cache
def torch_library() -> "TorchLibrary":
    from tilemul._torch.library import TORCH

    return TORCH


def library_of(x: Any) -> Library:
    if isinstance(x, (np.ndarray, np.generic)):
        return NUMPY
    if is_tensor(x):
        return torch_library() if x.is_cpu else torch_library().beside(x)
    if isinstance(x, Weights):
        return x._library()
    if gpu := gpu_of(x):
        return library_on(gpu, x)
    if hasattr(x, "__array_namespace__"):
        module = x.__array_namespace__()
    else:
        module = sys.modules.get(type(x).__module__.partition(".")[0])
    from_dlpack = getattr(module, "from_dlpack", None)
    return NUMPY if from_dlpack is None else DLPackLibrary(from_dlpack)


def describe_weights(x: Any, name: str, library: Library) -> object:
    return x._describe(library) if isinstance(x, Weights) else library.describe(x, name)


def describe_bias(x: Any, library: Library) -> object:
    if type(x) is float or type(x) is int:
        return library.describe_number(x)
    return library.describe(x, "bias")
