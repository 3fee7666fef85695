"""Which of a model's tensors share memory, and how they let go of it."""

import ctypes
import itertools
import mmap
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn


def overlapping_groups(model: nn.Module) -> list[list[Tensor]]:
    """Groups the tensors whose spans of memory meet. Each is there once for each of its holders."""
    groups: list[list[Tensor]] = []
    end = 0
    # The CPU and the GPUs share one range of addresses.
    for tensor in sorted(_plain_tensors(model), key=Tensor.data_ptr):
        if tensor.data_ptr() >= end:
            groups.append([])
        groups[-1].append(tensor)
        end = max(end, _end_of(tensor))
    return groups


def release(model: nn.Module, storages: set[int], when_replaced: Callable[[Tensor], None]) -> None:
    """Copies the tensors that would keep the storages at these addresses in memory.

    Storage that PyTorch did not allocate is left too, since that is how a file's mapping looks.
    """
    # Each is briefly in memory twice, so the largest go while there is room.
    groups = sorted(overlapping_groups(model), key=lambda group: group[0].nbytes)
    while groups:
        group = groups.pop()
        storage = group[0].untyped_storage()
        if storage.data_ptr() in storages or (group[0].is_cpu and not storage.resizable()):
            with torch.inference_mode(group[0].is_inference()):
                _move(group, when_replaced)
    trim_heap()


def trim_heap() -> None:
    """glibc keeps the gaps that the old weights leave between the new ones."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def discard_pages(tensor: Tensor) -> None:
    """Gives back the part of a file's mapping that holds a tensor, which nothing may read again."""
    if not (tensor.is_cpu and tensor.is_contiguous()) or tensor.untyped_storage().resizable():
        return
    first = tensor.data_ptr() + -tensor.data_ptr() % mmap.PAGESIZE
    size = (tensor.data_ptr() + tensor.nbytes - first) // mmap.PAGESIZE * mmap.PAGESIZE
    if size > 0:
        ctypes.CDLL(None).madvise(ctypes.c_void_p(first), ctypes.c_size_t(size), mmap.MADV_DONTNEED)


def _move(group: list[Tensor], when_replaced: Callable[[Tensor], None]) -> None:
    """Gives the tensors new memory, in which they overlap as before."""
    if all(tensor is group[0] for tensor in group):
        old = group[0].data
        group[0].data = old.clone()
        when_replaced(old)
        return
    start = group[0].data_ptr()
    places = [(tensor, *divmod(tensor.data_ptr() - start, tensor.itemsize)) for tensor in group]
    if not group[0].is_cpu or any(remainder for _, _, remainder in places):
        return
    memory = torch.empty(max(map(_end_of, group)) - start, dtype=torch.uint8, device="cpu")
    ctypes.memmove(memory.data_ptr(), start, memory.numel())
    for tensor, offset, _ in places:
        moved = tensor.new_empty(0)
        tensor.data = moved.set_(memory.untyped_storage(), offset, tensor.shape, tensor.stride())


def _end_of(tensor: Tensor) -> int:
    last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr() + (last + 1) * tensor.itemsize


def _plain_tensors(model: nn.Module) -> Iterator[Tensor]:
    for module in model.modules():
        for x in itertools.chain(module._parameters.values(), module._buffers.values()):
            if x is None or type(x) not in (Tensor, nn.Parameter):
                continue
            is_dense = x.layout == torch.strided and not x.is_nested
            if (x.is_cpu or x.is_cuda) and is_dense and x.numel():
                yield x
