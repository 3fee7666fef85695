"""Controls the stand-in that TILEMUL_STAND_IN names. It mirrors common/controls.hpp."""

import ctypes
import os
import weakref
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_void_p
from typing import NamedTuple

import numpy as np

_library = ctypes.CDLL(os.environ["TILEMUL_STAND_IN"])


class _Call(ctypes.Structure):
    _fields_ = (
        ("function", c_char_p),
        ("effect", c_int32),
        ("device", c_int32),
        ("stream", c_void_p),
        ("kernel", c_char_p),
    )


def _control(name, result, *arguments):
    return ctypes.CFUNCTYPE(result, *arguments)((f"stand_in_{name}", _library))


_allocate = _control("allocate", c_void_p, c_int64)
_release = _control("release", None, c_void_p)
_take_calls = _control("take_calls", POINTER(_Call), POINTER(c_int64))
create_stream = _control("create_stream", c_void_p, c_int32)
fail = _control("fail", None, c_char_p, c_int32, c_int32)
take_misuses = _control("take_misuses", c_char_p)

DLPACK_TYPE = _control("dlpack_type", c_int32)()
PREFIX = {2: "cuda", 10: "hip"}[DLPACK_TYPE]


class Work(NamedTuple):
    effect: str
    device: int
    stream: int


class Event:
    """The simulator runs kernels at once, so a test says when they count as having run."""

    has_run = True

    def __init__(self, **options):
        self.recorded = False

    def record(self):
        self.recorded = True
        return self

    def query(self):
        return self.has_run or not self.recorded

    done = property(query)


def take_calls():
    count = c_int64()
    return _take_calls(count)[: count.value]


def take_work():
    """What the calls since the last time did to a GPU."""
    effects = (None, "launches", "uses_pool", "waits")
    return [Work(effects[c.effect], c.device, c.stream or 0) for c in take_calls() if c.effect]


def allocate(size):
    """Bytes of simulated memory, which last as long as a view of them does."""
    address = _allocate(size)
    memory = (ctypes.c_uint8 * size).from_address(address)
    weakref.finalize(memory, _release, address)
    return np.frombuffer(memory, np.uint8)


_pointer_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def relabel(capsule, device_type, device, is_bf16=False):
    """Changes what a DLPack capsule without a version says of its device and its type."""
    tensor = _pointer_in(capsule, b"dltensor")
    (c_int32 * 2).from_address(tensor + 8)[:] = device_type, device
    if is_bf16:
        ctypes.c_uint8.from_address(tensor + 20).value = 4
    return capsule
