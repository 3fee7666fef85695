"""The little of CuPy that tilemul uses, on simulated memory, and an array of no known library."""

import contextlib
import math
from types import SimpleNamespace

import numpy as np
import stand_in

state = SimpleNamespace(device=0, streams={}, allocated=[])


class Foreign:
    """It has only DLPack. `values` shows its memory to NumPy."""

    def __init__(self, values, device, device_type=stand_in.DLPACK_TYPE):
        self.values = values
        self.device = device_type, device
        self.consumers = []  # the streams that it was asked to be ready for

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream=None):
        self.consumers.append(stream)
        is_bf16 = self.values.dtype.name == "bfloat16"
        shared = self.values.view(np.uint16) if is_bf16 else self.values
        return stand_in.relabel(shared.__dlpack__(), *self.device, is_bf16)


class ndarray(Foreign):  # noqa: N801
    @property
    def shape(self):
        return self.values.shape

    def __getitem__(self, index):
        return ndarray(self.values[index], self.device[1])

    def reshape(self, shape):
        return ndarray(self.values.reshape(shape), self.device[1])

    def get(self):
        return self.values.copy()

    def __reduce__(self):
        return asarray, (self.get(),)


def empty(shape, dtype):
    memory = stand_in.allocate(math.prod(shape) * np.dtype(dtype).itemsize)
    state.allocated.append((state.device, memory.size))
    return ndarray(memory.view(dtype).reshape(shape), state.device)


def full(shape, value, dtype):
    array = empty(shape, dtype)
    array.values[...] = value
    return array


def asarray(values):
    return full(values.shape, values, values.dtype)


@contextlib.contextmanager
def _device(index):
    before, state.device = state.device, index
    try:
        yield
    finally:
        state.device = before


cuda = SimpleNamespace(
    Device=_device,
    Event=stand_in.Event,
    get_current_stream=lambda device_id: SimpleNamespace(
        ptr=state.streams.get(device_id, 0), is_capturing=lambda: False
    ),
)
