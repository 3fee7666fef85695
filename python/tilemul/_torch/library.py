"""PyTorch as the library of a call."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from tilemul import _core
from tilemul._describe import CUDA, ROCM, describe
from tilemul._gpu import GpuLibrary, nearest_float32
from tilemul._library import Library
from tilemul._threads import borrow_torch_threads
from tilemul._torch import shortcuts
from tilemul._torch.describe import describe_tensor
from tilemul._types import Shape

# By their codes. MXFP4 is stored in bytes.
DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.uint8, torch.uint8)
FLOATS = DTYPES[:3]
_CPU = torch.device("cpu")

borrow_torch_threads(Path(torch.__file__).parent)


class TorchLibrary(Library):
    is_torch = True

    def allocate(self, shape: Shape, code: int) -> tuple[Any, object]:
        try:
            # Without the keyword, PyTorch takes half as long again to parse this.
            tensor = torch.empty(size=shape, dtype=DTYPES[code], device=_CPU)
        except RuntimeError as error:
            raise MemoryError(f"could not allocate a result of {list(shape)}") from error
        return tensor, to_dlpack(tensor)

    def describe(self, x: Any, name: str) -> object:
        return describe_tensor(x, name) if isinstance(x, torch.Tensor) else describe(x, name)

    def beside(self, x: torch.Tensor) -> Library:
        """The library for a tensor's device. Describing it refuses those that have none."""
        return _on_gpu(x.get_device()) if x.is_cuda else self

    def needs_gradient(self, x: torch.Tensor) -> bool:
        return x.requires_grad and torch.is_grad_enabled()

    def mark_written(self, x: torch.Tensor) -> None:
        """Lets autograd notice if it had saved the old values."""
        torch.autograd.graph.increment_version(x)


TORCH = TorchLibrary()


class _OutOfMemoryError(torch.OutOfMemoryError, MemoryError):
    """Code that retries with smaller batches looks for the first, and tilemul's is the second."""


class TorchGpuLibrary(GpuLibrary):
    """A ROCm build calls its GPUs cuda too. Nothing here depends on the current device."""

    is_torch = True

    def __init__(self, index: int) -> None:
        super().__init__((CUDA if torch.version.hip is None else ROCM, index))
        self.device = torch.device("cuda", index)

    def stream(self) -> int:
        return shortcuts.current_stream(self.gpu[1])

    def is_capturing(self) -> bool:
        with torch.cuda.device(self.device):
            return torch.cuda.is_current_stream_capturing()

    def mark_stream(self) -> Callable[[], bool]:
        has_run: Callable[[], bool] = torch.cuda.current_stream(self.device).record_event().query
        return has_run

    def describe(self, x: Any, name: str) -> object:
        if isinstance(x, torch.Tensor):
            return describe_tensor(x, name)
        return self.describe_foreign(x, name)

    def describe_number(self, value: float) -> object:
        # Unlike torch.tensor this copies nothing, and so does not wait.
        rounded = nearest_float32(value)
        return to_dlpack(torch.full((), rounded, dtype=torch.float32, device=self.device))

    def allocate(self, shape: Shape, code: int) -> tuple[Any, object]:
        try:
            tensor = torch.empty(size=shape, dtype=DTYPES[code], device=self.device)
        except torch.OutOfMemoryError as error:
            raise _OutOfMemoryError(str(error)) from error
        return tensor, to_dlpack(tensor)

    def download(self, array: torch.Tensor) -> Any:
        return array.reshape(-1).view(torch.uint8).cpu().numpy()

    def upload(self, values: Any, code: int) -> object:
        tensor, description = self.allocate(values.shape, code)
        if values.size:
            host = torch.from_numpy(values.reshape(-1).view(np.uint8).copy())
            tensor.view(-1).view(torch.uint8).copy_(host)
        return description


_on_gpu = functools.cache(TorchGpuLibrary)


def why_unusable(x: torch.Tensor) -> str | None:
    """What keeps tilemul from running on a tensor's device, if anything does."""
    library = TORCH.beside(x)
    if not isinstance(library, GpuLibrary):
        return None if x.is_cpu else str(x.device)
    try:
        _core.open_device(*library.gpu)
    except ValueError as error:
        return f"{x.device} ({error})"
    return None
