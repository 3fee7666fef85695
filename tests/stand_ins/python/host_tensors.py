"""A pytest plugin that gives PyTorch two GPUs, whose memory is the simulator's.

The tensors are PyTorch's own, on cuda:0 and cuda:1, so their views, capsules, moves and traces
behave as on hardware. Only their allocator and a few operators are replaced, by the CPU's. It needs
a build of PyTorch for CUDA on a machine with no GPU, and otherwise does nothing.
"""

import contextlib
import functools
import warnings
from types import SimpleNamespace

import stand_in
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from tilemul._torch import describe, library

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # of the stand-in, which is no driver for PyTorch
    ACTIVE = torch.version.cuda is not None and not torch.cuda.is_available()

# The current stream of each device, where it is not the default one.
streams = {}

# What tilemul's layers and the tests ask of a GPU, beside views.
_OPERATORS = (
    "add.Tensor", "clamp", "copy_", "fill_.Scalar", "floor_divide", "index_copy_", "index_select",
    "mul.Tensor", "sigmoid", "sort.stable", "sum.dim_IntList", "zero_",
)  # fmt: skip
_kernels = torch.library.Library("aten", "IMPL")


def _empty_strided(size, stride, dtype=None, layout=None, device=None, pin_memory=None):
    model = torch.empty_strided(size, stride, dtype=dtype, device="meta")
    memory = stand_in.allocate(model.untyped_storage().nbytes())
    device = torch.device("cuda", device.index or 0)
    address = memory.ctypes.data if memory.size else 0
    storage = torch._C._construct_storage_from_data_pointer(address, device, memory.size)
    storage.memory = memory
    layout = {"size": size, "stride": stride, "storage_offset": 0, "dtype": model.dtype}
    place = {"data_ptr": address, "nbytes": memory.size, "device": device}
    return torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(layout | place, storage)


def _empty(size, memory_format=None, **options):
    return _empty_strided(size, torch.empty(size, device="meta").stride(), **options)


def _on_host(x):
    """A CPU tensor in the same memory."""
    if not x.is_cuda:
        return x
    storage = x.untyped_storage()
    host = torch._C._construct_storage_from_data_pointer(
        storage.data_ptr(), torch.device("cpu"), storage.nbytes()
    )
    return torch.empty(0, dtype=x.dtype).set_(host, x.storage_offset(), x.shape, x.stride())


def _run_on_host(operator, *args, **kwargs):
    tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    devices = {x.device for x in tensors if x.is_cuda or x.dim() > 0}
    assert len(devices) == 1 or operator is torch.ops.aten.copy_.default, (operator, devices)
    host_args, host_kwargs = tree_map_only(torch.Tensor, _on_host, (args, kwargs))
    result = operator(*host_args, **host_kwargs)
    if operator._schema.is_mutable:
        return args[0]
    (device,) = devices
    return tree_map_only(torch.Tensor, lambda x: x.to(device), result)


def _load_storage(storage, location):
    if location.startswith("cuda"):
        return torch.empty(0, dtype=torch.uint8).set_(storage).to(location).untyped_storage()
    return None


def _as_rocm(to_dlpack):
    def relabelled(x):
        capsule = to_dlpack(x)
        return stand_in.relabel(capsule, 10, x.get_device()) if x.is_cuda else capsule

    return relabelled


def _install():
    torch._C._ensureCUDADeviceGuardSet()  # as fake tensors do where there is no GPU
    torch.cuda._lazy_init = lambda: None
    torch.cuda.device_count = lambda: 2
    torch.cuda.amp.common.amp_definitely_not_available = lambda: False
    torch._C._cuda_getCurrentRawStream = lambda index: streams.get(index, 0)
    torch.cuda.device = lambda device: contextlib.nullcontext()
    torch.cuda.is_current_stream_capturing = lambda: False
    torch.cuda.current_stream = lambda device: SimpleNamespace(record_event=stand_in.Event().record)
    torch.serialization.register_package(0, lambda storage: None, _load_storage)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of each kernel that is replaced
        _kernels.impl("empty_strided", _empty_strided, "CUDA")
        _kernels.impl("empty.memory_format", _empty, "CUDA")
        for name in _OPERATORS:
            packet, _, overload = name.partition(".")
            operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
            _kernels.impl(name, functools.partial(_run_on_host, operator), "CUDA")
    if stand_in.PREFIX == "hip":
        torch.version.hip = "7.0"
        for module in (describe, library):
            module.to_dlpack = _as_rocm(module.to_dlpack)


if ACTIVE:
    _install()
