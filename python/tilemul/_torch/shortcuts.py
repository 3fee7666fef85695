"""The private names of PyTorch that calls use.

Most save a small product some microseconds. Any release may rename one, so each has a public way
beside it that gives the same results.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import is_grad_enabled
from torch.autograd import forward_ad, profiler
from torch.compiler import is_dynamo_compiling


def _perhaps() -> bool:
    return True


_dispatch_modes = getattr(torch._C, "_len_torch_dispatch_stack", _perhaps)
_transforms_are_active = getattr(torch._C, "_are_functorch_transforms_active", _perhaps)
_is_jit_tracing = getattr(torch.jit, "is_tracing", lambda: False)
_has_tracer = getattr(torch._C, "_is_tracing", _perhaps)
_any_autocast = getattr(torch._C, "_is_any_autocast_enabled", _perhaps)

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


def is_plain_inference() -> bool:
    """Whether no part of PyTorch has any interest in a call. It asks all at once, and cheaply."""
    return not (
        is_dynamo_compiling()
        or is_grad_enabled()
        or _dispatch_modes()
        or _transforms_are_active()
        or _has_tracer()
        or _any_autocast()
        or getattr(forward_ad, "_current_level", 0) >= 0
        or getattr(profiler, "_is_profiler_enabled", True)
    )


def may_have_tangents() -> bool:
    return getattr(forward_ad, "_current_level", 0) >= 0


def is_profiling() -> bool:
    return getattr(profiler, "_is_profiler_enabled", True)


def profiled(function: Callable[..., Any], gathers: bool, *operands: Any) -> Callable[..., Any]:
    """Makes a direct call an event of torch.profiler, which otherwise sees only operators."""
    name = "tilemul.gather_matmul" if gathers else "tilemul.matmul"
    # The public way records no shapes, and takes longer than a small product.
    quick = getattr(getattr(torch._C, "_profiler", None), "_RecordFunctionFast", None)

    def run(*arguments: Any) -> Any:
        tensors = [x for x in operands if isinstance(x, torch.Tensor)]
        with quick(name, tensors) if quick else profiler.record_function(name):
            return function(*arguments)

    return run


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
