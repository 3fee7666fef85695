"""The private names of PyTorch that calls use.

Most save a small product some microseconds. Any release may rename one, so each has a public way
beside it that gives the same results.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad


def _perhaps() -> bool:
    return True


_dispatch_modes = getattr(torch._C, "_len_torch_dispatch_stack", _perhaps)
_transforms_are_active = getattr(torch._C, "_are_functorch_transforms_active", _perhaps)
_is_jit_tracing = getattr(torch.jit, "is_tracing", lambda: False)

# Whether `needs_operator` can tell, or says yes to be safe.
SEES_TRACERS = _perhaps not in (_dispatch_modes, _transforms_are_active)


def needs_operator() -> bool:
    """Whether a tracer or a torch.func transform is at work, which would miss a direct call."""
    return bool(
        torch.compiler.is_compiling()
        or _dispatch_modes()
        or _transforms_are_active()
        or _is_jit_tracing()
    )


def may_have_tangents() -> bool:
    return getattr(forward_ad, "_current_level", 0) >= 0


def current_stream(gpu: int) -> int:
    # The public way builds an object, which takes as long as a kernel.
    raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return int(raw(gpu) if raw else torch.cuda.current_stream(gpu).cuda_stream)


def refuse_raw_access(x: torch.Tensor) -> None:
    """For a tensor with no memory: C code that asks for its address gets an error, and not null."""
    getattr(torch._C, "_set_throw_on_mutable_data_ptr", lambda x: None)(x)


def quick_apply(function: Any) -> Callable[..., torch.Tensor]:
    """An autograd.Function's `apply`, less the support for torch.func that its own adds."""
    apply: Callable[..., torch.Tensor] = getattr(
        super(torch.autograd.Function, function), "apply", function.apply
    )
    return apply
