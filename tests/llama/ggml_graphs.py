"""Builds and runs graphs through ggml's public functions, as a host of the plug-in does."""

import ctypes
import itertools
import os
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint8, c_void_p
from pathlib import Path

import numpy as np
from gguf import GGMLQuantizationType as Type

FOLDER = Path(os.environ["TILEMUL_TEST_GGML"])


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


P = c_void_p
# The result, then the arguments. Each name lacks its "ggml_".
SIGNATURES = {
    "add": (P, P, P, P),
    "backend_alloc_ctx_tensors_from_buft": (P, P, P),
    "backend_buffer_clear": (None, P, c_uint8),
    "backend_buffer_free": (None, P),
    "backend_buft_alloc_buffer": (P, P, c_size_t),
    "backend_buft_is_host": (c_bool, P),
    "backend_buft_name": (c_char_p, P),
    "backend_cpu_buffer_type": (P,),
    "backend_cpu_init": (P,),
    "backend_cpu_reg": (P,),
    "backend_cpu_set_n_threads": (None, P, c_int),
    "backend_dev_supports_op": (c_bool, P, P),
    "backend_free": (None, P),
    "backend_graph_compute": (c_int, P, P),
    "backend_reg_dev_get": (P, P, c_size_t),
    "backend_reg_get_proc_address": (P, P, c_char_p),
    "backend_tensor_get": (None, P, P, c_size_t, c_size_t),
    "backend_tensor_memset": (None, P, c_uint8, c_size_t, c_size_t),
    "backend_tensor_set": (None, P, P, c_size_t, c_size_t),
    "build_forward_expand": (None, P, P),
    "cast": (P, P, P, c_int),
    "free": (None, P),
    "get_data": (P, P),
    "get_rows": (P, P, P, P),
    "init": (P, InitParams),
    "mul_mat": (P, P, P, P),
    "mul_mat_id": (P, P, P, P, P),
    "nbytes": (c_size_t, P),
    "new_graph": (P, P),
    "new_tensor": (P, P, c_int, c_int, POINTER(c_int64)),
    "permute": (P, P, P, c_int, c_int, c_int, c_int),
    "prec_set_src": (c_bool, P, c_int, c_int),
    "set_name": (P, P, c_char_p),
    "view_2d": (P, P, P, c_int64, c_int64, c_size_t, c_size_t),
}


class Ggml:
    """Has each function of SIGNATURES as an attribute."""

    def __init__(self):
        ctypes.CDLL(str(FOLDER / "libggml-base.so"))  # the next one needs it
        self._library = ctypes.CDLL(str(FOLDER / "libggml-cpu.so"))
        self.cpu = self.backend_cpu_reg()
        self.plain = self.backend_cpu_buffer_type()

    def __getattr__(self, name):
        function = getattr(self._library, f"ggml_{name}")
        function.restype, *function.argtypes = SIGNATURES[name]
        return function

    def attach(self, address=None):
        plugin = ctypes.CDLL(os.environ["TILEMUL_TEST_PLUGIN"])
        plugin.tilemul_ggml_attach(c_void_p(address or self.cpu))

    def extra_types(self):
        """By name, in the order that hosts try them."""
        address = self.backend_reg_get_proc_address(self.cpu, b"ggml_backend_dev_get_extra_bufts")
        listed = ctypes.CFUNCTYPE(POINTER(P), P)(address)(self.backend_reg_dev_get(self.cpu, 0))
        return {self.backend_buft_name(t).decode(): t for t in itertools.takewhile(bool, listed)}


class Graphs:
    """Owns tensors and buffers until it is closed. Shapes are in NumPy's order."""

    def __init__(self, ggml):
        self.ggml = ggml
        self._contexts, self.buffers = [], []

    def close(self):
        for buffer in self.buffers:
            self.ggml.backend_buffer_free(buffer)
        for context in self._contexts:
            self.ggml.free(context)

    def context(self):
        self._contexts.append(self.ggml.init(InitParams(1 << 18, None, True)))
        return self._contexts[-1]

    def declare(self, context, kind, shape):
        extents = (c_int64 * len(shape))(*reversed(shape))
        return self.ggml.new_tensor(context, kind, len(shape), extents)

    def allocate(self, context, buffer_type=None):
        allocate = self.ggml.backend_alloc_ctx_tensors_from_buft
        self.buffers.append(allocate(context, buffer_type or self.ggml.plain))

    def tensor(self, data, kind=Type.F32, shape=None, buffer_type=None):
        context = self.context()
        tensor = self.declare(context, kind, shape or data.shape)
        self.allocate(context, buffer_type)
        assert self.ggml.nbytes(tensor) == data.nbytes
        self.write(tensor, data)
        return tensor

    def write(self, tensor, data, offset=0):
        data = np.ascontiguousarray(data)
        self.ggml.backend_tensor_set(tensor, data.ctypes.data, offset, data.nbytes)

    def read(self, tensor):
        data = np.empty(self.ggml.nbytes(tensor), np.uint8)
        self.ggml.backend_tensor_get(tensor, data.ctypes.data, 0, data.nbytes)
        return data

    def run(self, build, threads=2):
        """The f32 result of `build(context)`, flat."""
        ggml, context = self.ggml, self.context()
        result = build(context)
        self.allocate(context)
        self.write(result, np.full(ggml.nbytes(result), 0xFF, np.uint8))
        graph = ggml.new_graph(context)
        ggml.build_forward_expand(graph, result)
        backend = ggml.backend_cpu_init()
        ggml.backend_cpu_set_n_threads(backend, threads)
        assert ggml.backend_graph_compute(backend, graph) == 0
        ggml.backend_free(backend)
        return self.read(result).view(np.float32)

    def is_taken(self, buffer_type, kind, shape, build, name=b"weight"):
        """Asks as a loader does, about `build(context, weight)` on an empty buffer."""
        ggml, context = self.ggml, self.context()
        weight = ggml.set_name(self.declare(context, kind, shape), name)
        node = build(context, weight)
        self.buffers.append(ggml.backend_buft_alloc_buffer(buffer_type, 0))
        c_void_p.from_address(weight + 8).value = self.buffers[-1]  # its `buffer`
        return ggml.backend_dev_supports_op(ggml.backend_reg_dev_get(ggml.cpu, 0), node)
