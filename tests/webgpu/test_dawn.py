"""The native executor on Dawn. The other tests use wgpu-native."""

import ctypes
import os
import re
import subprocess
from ctypes import byref, c_char_p, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path

import numpy as np
import pytest
from wgpudawn._lib import ffi, lib

ROOT = Path(__file__).parents[2]
DTYPES = [np.float32, np.float16]


class View(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", c_void_p),
        ("flags", c_uint32),
        ("layout", c_int32),
        ("layout_data", c_void_p),
    )


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """Calls the C ABI, which finds Dawn as it would find the shared library."""
    # Dawn comes only inside a Python module, which exports nothing. This library forwards to it.
    source = ""
    for name in re.findall(r"  X\((\w+),", (ROOT / "src/webgpu/native/abi.hpp").read_text()):
        address = int(ffi.cast("uintptr_t", ffi.addressof(lib, f"wgpu{name}")))
        source += f"static void* find{name}(void) {{ return (void*){address}; }}\n"
        source += f'void wgpu{name}(void) __attribute__((ifunc("find{name}")));\n'
    dawn = tmp_path_factory.mktemp("dawn") / "libwebgpu_dawn.so"
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", dawn]
    subprocess.run(command, input=source, text=True, check=True)
    ctypes.CDLL(dawn, ctypes.RTLD_GLOBAL)
    library = ctypes.CDLL(
        os.environ.get("TILEMUL_LIBRARY", ROOT / "build/release/src/libtilemul.so")
    )
    library.tilemul_last_error.restype = c_char_p

    def call(name, *arguments):
        if getattr(library, f"tilemul_{name}")(*arguments) != 0:
            raise RuntimeError(library.tilemul_last_error().decode())

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEMUL_WEBGPU_LIBRARY", str(dawn))
        yield call


def multiply(call, context, index, a, b):
    """With all three operands in one buffer, of which Dawn checks the most."""
    y = np.empty((len(a), b.shape[1]), a.dtype)
    start = c_void_p()
    call("webgpu_allocate", context, c_size_t(a.nbytes + b.nbytes + y.nbytes), byref(start))
    views, address = [], start.value
    for array in (a, b, y):
        call("webgpu_write", context, c_void_p(address), array.ctypes, c_size_t(array.nbytes))
        views.append(
            View(address, DTYPES.index(a.dtype), (3, index), 2, (c_int64 * 2)(*array.shape))
        )
        address += array.nbytes
    call("matmul", context, *map(byref, views), None)
    call("webgpu_read", context, y.ctypes, c_void_p(views[2].data), c_size_t(y.nbytes))
    call("webgpu_release", context, start)
    return y


@pytest.fixture
def context(call):
    context = c_void_p()
    call("context_create", b"webgpu", byref(context))
    return context


@pytest.mark.parametrize(
    ("dtype", "m", "n", "k"),
    [(np.float32, 64, 64, 64), (np.float16, 33, 37, 41), (np.float32, 3, 21, 1030)],
)
def test_products_on_its_own_device(call, context, dtype, m, n, k):
    random = np.random.default_rng(1)
    a, b = (random.integers(-4, 5, shape).astype(dtype) for shape in ((m, k), (k, n)))
    np.testing.assert_array_equal(multiply(call, context, 0, a, b), a.astype(float) @ b)


def test_a_device_is_adopted_through_the_programs_own_symbols(call, context):
    instance, device, adopted = c_void_p(), c_void_p(), c_void_p()
    call("webgpu_device", context, byref(instance), byref(device))
    host = (c_void_p * 5)(5 * ctypes.sizeof(c_void_p), instance, None, device, None)
    call("webgpu_adopt", host, byref(adopted))
    square = np.float32([[1, 2], [3, 4]])
    np.testing.assert_array_equal(multiply(call, adopted, 1, square, square), [[7, 10], [15, 22]])
