"""oneDNN on reordered weights, as a peer. PyTorch carries the library, and its compiler makes
these same two calls for a frozen linear layer."""

from __future__ import annotations

import ctypes
import math
import re
from typing import Any

import torch_peer
from protocol import Route, Task, UnsupportedError, float_peer, serve

# Each has a name and an algorithm.
ACTIVATIONS = {
    "none": ("none", ""),
    "relu": ("relu", ""),
    "gelu": ("gelu", "none"),
    "gelu_tanh": ("gelu", "tanh"),
    "silu": ("swish", ""),
    "sigmoid": ("sigmoid", ""),
    "tanh": ("tanh", ""),
}
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def start(threads: int) -> str:
    import torch

    # Each call allocates its result. The heap must keep that memory, or page faults would be timed.
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, 2**30)
    host = torch_peer.start(threads)
    version = re.search(r"(?:MKL-DNN|oneDNN) v(\S+)", torch.__config__.show())
    if version is None:
        raise ImportError("PyTorch was built without oneDNN")
    return f"{version[1]}, in PyTorch {host}"


def require_linear_layer(task: Task) -> None:
    import torch

    if not task.packed:
        raise UnsupportedError("it reorders weights only with --packed")
    if len(task.dtypes) > 1:
        raise UnsupportedError("it does not mix types")
    a, b, bias = task.a, task.b, task.bias
    if len(b.shape) != 2 or a.axes != sorted(a.axes) or a.strides or 0 in (a.size, b.size):
        raise UnsupportedError("it takes only linear layers")
    if bias is not None and (task.beta != 1 or bias.shape != (b.shape[b.axes[1]],)):
        raise UnsupportedError("it adds only a plain row of bias")
    if abs(math.frexp(task.alpha)[0]) != 0.5:
        raise UnsupportedError("folding this alpha into the weights would round them")
    checks = {"f16": "_is_mkldnn_fp16_supported", "bf16": "_is_mkldnn_bf16_supported"}
    if b.dtype in checks and not getattr(torch.ops.mkldnn, checks[b.dtype])():
        raise UnsupportedError(f"it has no {b.dtype} on this CPU")


def prepare(task: Task) -> Route:
    import torch

    require_linear_layer(task)
    b = torch_peer.as_tensor(task.b).permute(task.b.axes)
    a = torch_peer.as_tensor(task.a).view(-1, b.shape[0])
    y = torch_peer.as_tensor(task.y).view(-1, b.shape[1])
    bias = task.bias and torch_peer.as_tensor(task.bias)
    weights = torch.ops.mkldnn._reorder_linear_weight((b.t() * task.alpha).contiguous(), len(a))
    linear = torch.ops.mkldnn._linear_pointwise.default
    activation, algorithm = ACTIVATIONS[task.activation]
    latest: list[Any] = task.once("latest", lambda: [None])

    def call() -> None:
        latest[0] = None  # so that the next result takes the same memory
        latest[0] = linear(a, weights, bias, activation, [], algorithm)

    return Route([call], "linear on reordered weights", after_turn=lambda: y.copy_(latest[0]))


if __name__ == "__main__":
    serve(start, float_peer(prepare))
