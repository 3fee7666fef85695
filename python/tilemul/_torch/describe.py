"""Tensors into the extension module."""

import torch
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from tilemul._torch.views import READ_ONLY, WeightView
from tilemul._types import Shape

_BYTES = (torch.uint8, torch.float8_e8m0fnu, torch.float4_e2m1fn_x2)
_PLAIN = (torch.Tensor, torch.nn.Parameter)


def describe_tensor(x: torch.Tensor, name: str) -> object:
    if not (x.is_cpu or x.is_cuda):
        raise ValueError(f"{name} is on {x.device}, which is none of the CPU, CUDA and ROCm")
    if type(x) not in _PLAIN:
        x = _plain(x, name)
    if x.is_neg():  # DLPack would drop the sign
        if name == "out":
            raise ValueError("out is a negated view, which cannot be written")
        x = x.resolve_neg()
    try:
        return to_dlpack(x)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"{name} is a tensor that DLPack cannot share: {error}") from error


def _plain(x: torch.Tensor, name: str) -> torch.Tensor:
    if name == "out" and isinstance(x, WeightView):
        raise TypeError(READ_ONLY)
    if type(x).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        return x
    if name == "out" or not hasattr(x, "materialize"):
        raise TypeError(f"{name} is a {type(x).__name__}, which has no plain memory")
    values: torch.Tensor = x.materialize()
    return values


def shape_of_bytes(x: torch.Tensor, name: str) -> Shape:
    """Reads no memory, so that it can be traced."""
    if x.dtype not in _BYTES:
        raise TypeError(f"{name} is {str(x.dtype).removeprefix('torch.')}, but must be uint8")
    return tuple(x.shape)
