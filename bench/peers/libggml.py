"""The part of ggml's C interface that its peer calls, as build_ggml.sh installs it."""

from __future__ import annotations

import ctypes
import itertools
import sys
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

FOLDER = Path(sys.prefix, "lib", "ggml")
FLOAT_TYPES = {"f32": 0, "f16": 1, "bf16": 30}


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


class ThreadpoolParams(ctypes.Structure):
    _fields_ = (
        ("cpumask", c_bool * 512),
        ("n_threads", c_int),
        ("prio", c_int),
        ("poll", c_uint32),
        ("strict_cpu", c_bool),
        ("paused", c_bool),
    )


class Plan(ctypes.Structure):
    _fields_ = (
        ("work_size", c_size_t),
        ("work_data", c_void_p),
        ("n_threads", c_int),
        ("threadpool", c_void_p),
        ("abort_callback", c_void_p),
        ("abort_callback_data", c_void_p),
        ("use_ref", c_bool),
    )


class Feature(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_char_p))


class CpuTraits(ctypes.Structure):
    _fields_ = (
        ("from_float", c_void_p),
        ("vec_dot", c_void_p),
        ("vec_dot_type", c_int),
        ("nrows", c_int64),
    )


# The result, then the arguments. Each name lacks its "ggml_".
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "backend_buffer_free": (None, c_void_p),
    "backend_buffer_get_base": (c_void_p, c_void_p),
    "backend_buft_alloc_buffer": (c_void_p, c_void_p, c_size_t),
    "backend_buft_get_alloc_size": (c_size_t, c_void_p, c_void_p),
    "backend_buft_name": (c_char_p, c_void_p),
    "backend_cpu_buffer_from_ptr": (c_void_p, c_void_p, c_size_t),
    "backend_cpu_buffer_type": (c_void_p,),
    "backend_cpu_reg": (c_void_p,),
    "backend_dev_supports_op": (c_bool, c_void_p, c_void_p),
    "backend_reg_dev_get": (c_void_p, c_void_p, c_size_t),
    "backend_reg_get_proc_address": (c_void_p, c_void_p, c_char_p),
    "backend_tensor_alloc": (c_int, c_void_p, c_void_p, c_void_p),
    "backend_tensor_set": (None, c_void_p, c_void_p, c_size_t, c_size_t),
    "build_forward_expand": (None, c_void_p, c_void_p),
    "cpu_init": (None,),
    "free": (None, c_void_p),
    "get_data": (c_void_p, c_void_p),
    "get_type_traits_cpu": (POINTER(CpuTraits), c_int),
    "graph_compute": (c_int, c_void_p, POINTER(Plan)),
    "graph_overhead_custom": (c_size_t, c_size_t, c_bool),
    "graph_plan": (Plan, c_void_p, c_int, c_void_p),
    "init": (c_void_p, InitParams),
    "mul_mat": (c_void_p, c_void_p, c_void_p, c_void_p),
    "new_graph_custom": (c_void_p, c_void_p, c_size_t, c_bool),
    "new_tensor_2d": (c_void_p, c_void_p, c_int, c_int64, c_int64),
    "tensor_overhead": (c_size_t,),
    "threadpool_new": (c_void_p, POINTER(ThreadpoolParams)),
    "threadpool_params_init": (None, POINTER(ThreadpoolParams), c_int),
    "type_name": (c_char_p, c_int),
    "version": (c_char_p,),
}


class Library:
    """Has each function of SIGNATURES as an attribute."""

    def __init__(self) -> None:
        try:
            self.source = (FOLDER / "source").read_text().strip()
            ctypes.CDLL(str(FOLDER / "libggml-base.so"))  # the next one needs it
            self._library = ctypes.CDLL(str(FOLDER / "libggml-cpu.so"))
        except FileNotFoundError:
            raise ImportError("bench/peers/build_ggml.sh has built no ggml") from None
        self.cpu_init()
        self.device = self.backend_reg_dev_get(self.backend_cpu_reg(), 0)

    def __getattr__(self, name: str) -> Any:
        function = getattr(self._library, f"ggml_{name}")
        function.restype, *function.argtypes = SIGNATURES[name]
        return function

    def _extension(self, name: bytes, item: Any) -> Any:
        """A function of the CPU backend that takes a handle and returns an array of `item`."""
        address = self.backend_reg_get_proc_address(self.backend_cpu_reg(), name)
        return ctypes.CFUNCTYPE(POINTER(item), c_void_p)(address)

    def features(self) -> list[str]:
        listed = self._extension(b"ggml_backend_get_features", Feature)(self.backend_cpu_reg())
        return [
            (
                feature.name if feature.value == b"1" else b"=".join((feature.name, feature.value))
            ).decode()
            for feature in itertools.takewhile(lambda feature: feature.name, listed)
        ]

    def extra_buffer_types(self) -> list[int]:
        """In the order that llama.cpp tries them."""
        listed = self._extension(b"ggml_backend_dev_get_extra_bufts", c_void_p)(self.device)
        return list(itertools.takewhile(bool, listed))

    def activation_type(self, weight_type: int) -> str:
        """What A is rounded to before it meets such weights, in every buffer type."""
        rounded = self.get_type_traits_cpu(weight_type).contents.vec_dot_type
        return str(self.type_name(rounded).decode().lower())
