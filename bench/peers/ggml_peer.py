"""ggml as a peer: one mul_mat node, set up as llama.cpp sets up a linear layer.

As there, A and Y are f32, and quantised weights are loaded into the first buffer type that can
multiply them, which may repack them. So none of these conversions is timed, even without `packed`.
ggml's own rounding of A is.
"""

from __future__ import annotations

import ctypes
import mmap
from contextlib import ExitStack
from functools import partial
from typing import Any

import libggml
from protocol import Operand, Route, Task, UnsupportedError, as_array, as_blocks, serve

ALIGNMENT = 64
HUGE_PAGE = 2 << 20
GRAPH_SIZE = 4
PROBE_ROWS = 512  # llama.cpp chooses a buffer type for this many, whatever comes later


def as_gguf(weights: Operand) -> Any:
    """Quantised weights as GGUF's blocks. Only MXFP4 has other layouts."""
    import numpy as np

    if weights.layout == "gguf":
        return as_blocks(weights)
    n, blocks = weights.shape[0], weights.shape[1] // 32
    memory = np.frombuffer(weights.memory, np.uint8)
    codes, scales = memory[: n * blocks * 16], memory[weights.scales_offset :]
    if weights.layout == "aiter":
        codes = codes.reshape(n // 16, blocks, 16, 16).transpose(0, 2, 1, 3)
        tiles = scales.reshape(-1, -(-blocks // 8), 4, 16, 2, 2)
        scales = tiles.transpose(0, 5, 3, 1, 4, 2).reshape(32 * len(tiles), -1)
    elif weights.layout == "nvidia":
        tiles = scales.reshape(-1, -(-blocks // 4), 32, 4, 4)
        scales = tiles.transpose(0, 3, 2, 1, 4).reshape(128 * len(tiles), -1)
    else:
        scales = scales.reshape(n, blocks)
    codes = codes.reshape(n, blocks, 16)
    front, back = codes[..., :8], codes[..., 8:]
    result = np.empty((n, blocks, 17), np.uint8)
    result[..., 0] = scales[:n, :blocks]
    result[..., 1::2] = (front & 15) | (back << 4)
    result[..., 2::2] = (front >> 4) | (back & 0xF0)
    return result


def ask_for_huge_pages(address: int, size: int) -> None:
    """llama.cpp gets them only where the system's default is `always`; tilemul asks for them."""
    skipped = -address % mmap.PAGESIZE
    if size >= HUGE_PAGE:
        start, length = ctypes.c_void_p(address + skipped), ctypes.c_size_t(size - skipped)
        ctypes.CDLL(None).madvise(start, length, mmap.MADV_HUGEPAGE)


def type_of(weights: Operand) -> int:
    return weights.gguf_type if weights.is_quantized else libggml.FLOAT_TYPES[weights.dtype]


def can_multiply(ggml: libggml.Library, kind: int, weights: Operand) -> bool:
    """Whether ggml has a product for these weights in this buffer type."""
    n, k = weights.shape
    with ExitStack() as resources:
        context = ggml.init(libggml.InitParams(3 * ggml.tensor_overhead(), None, True))
        resources.callback(ggml.free, context)
        tensor = ggml.new_tensor_2d(context, type_of(weights), k, n)
        a = ggml.new_tensor_2d(context, libggml.FLOAT_TYPES["f32"], k, PROBE_ROWS)
        buffer = ggml.backend_buft_alloc_buffer(
            kind, ggml.backend_buft_get_alloc_size(kind, tensor)
        )
        if not buffer:
            raise MemoryError("ggml cannot allocate a buffer")
        resources.callback(ggml.backend_buffer_free, buffer)
        ggml.backend_tensor_alloc(buffer, tensor, ggml.backend_buffer_get_base(buffer))
        return bool(ggml.backend_dev_supports_op(ggml.device, ggml.mul_mat(context, tensor, a)))


class Layer:
    """The tensors of one case, with a product for each copy of the weights."""

    def __init__(self, ggml: libggml.Library, task: Task) -> None:
        import numpy as np

        self._ggml = ggml
        self._task = task
        n, k = task.b.shape
        rows = task.a.size // k
        per_copy = 2 * ggml.tensor_overhead() + ggml.graph_overhead_custom(GRAPH_SIZE, False)
        self._context = ggml.init(
            libggml.InitParams((len(task.b_copies) + 1) * per_copy, None, True)
        )
        self._task.resources.callback(ggml.free, self._context)

        a, self.y = self.floats(rows * k), self.floats(rows * n)
        np.copyto(a, as_array(task.a).reshape(-1))
        self._a = ggml.new_tensor_2d(self._context, libggml.FLOAT_TYPES["f32"], k, rows)
        self._place_on(self._a, a)
        self.weights = [
            ggml.new_tensor_2d(self._context, type_of(task.b), k, n) for _ in task.b_copies
        ]
        self.products = [ggml.mul_mat(self._context, weights, self._a) for weights in self.weights]
        for product in self.products:
            self._place_on(product, self.y)

    def _own(self, buffer: int | None) -> int:
        if not buffer:
            raise MemoryError("ggml cannot allocate a buffer")
        self._task.resources.callback(self._ggml.backend_buffer_free, buffer)
        return buffer

    def _allocate(self, kind: int, size: int) -> tuple[int, int]:
        """A buffer and its address."""
        buffer = self._own(self._ggml.backend_buft_alloc_buffer(kind, size))
        address = self._ggml.backend_buffer_get_base(buffer)
        ask_for_huge_pages(address, size)
        return buffer, address

    def _place_on(self, tensor: int, array: Any) -> None:
        buffer = self._own(self._ggml.backend_cpu_buffer_from_ptr(array.ctypes.data, array.nbytes))
        self._ggml.backend_tensor_alloc(buffer, tensor, array.ctypes.data)

    def floats(self, count: int) -> Any:
        import numpy as np

        _, address = self._allocate(self._ggml.backend_cpu_buffer_type(), 4 * count)
        return np.frombuffer((ctypes.c_float * count).from_address(address), np.float32)

    def map_weights(self) -> None:
        for tensor, copy in zip(self.weights, self._task.b_copies, strict=True):
            self._place_on(tensor, as_array(copy))

    def load_weights(self, kind: int, source: Any) -> None:
        """Into one buffer, as a model's are. The copies are equal, so one source serves all."""
        ggml = self._ggml
        size = ggml.backend_buft_get_alloc_size(kind, self.weights[0])  # AMX adds to the blocks
        stride = size + -size % ALIGNMENT
        buffer, address = self._allocate(kind, stride * len(self.weights))
        for index, tensor in enumerate(self.weights):
            ggml.backend_tensor_alloc(buffer, tensor, address + index * stride)
            if not ggml.backend_dev_supports_op(ggml.device, self.products[index]):
                name = ggml.backend_buft_name(kind).decode()
                raise UnsupportedError(f"its {name} has no kernel for this shape on this CPU")
            ggml.backend_tensor_set(tensor, source.ctypes.data, 0, source.nbytes)

    def graphs(self) -> list[int]:
        graphs = [
            self._ggml.new_graph_custom(self._context, GRAPH_SIZE, False) for _ in self.products
        ]
        for graph, product in zip(graphs, self.products, strict=True):
            self._ggml.build_forward_expand(graph, product)
        return graphs


class Peer:
    def start(self, threads: int) -> str:
        ggml = self._ggml = libggml.Library()
        params = libggml.ThreadpoolParams()
        ggml.threadpool_params_init(params, threads)
        self._pool = ggml.threadpool_new(params)
        return f"{ggml.version().decode()} ({ggml.source}; {' '.join(ggml.features())})"

    def _load(self, layer: Layer, weights: Operand) -> str:
        """Into the buffer type that llama.cpp would choose, whose name it returns."""
        ggml = self._ggml
        plain = ggml.backend_cpu_buffer_type()
        able = (kind for kind in ggml.extra_buffer_types() if can_multiply(ggml, kind, weights))
        kind = next(able, plain)
        name = str(ggml.backend_buft_name(kind).decode())
        source = as_gguf(weights) if weights.is_quantized else as_array(weights)
        layer.load_weights(kind, source)
        # Only the buffer type's own kernels can get a right result from rearranged bytes.
        if kind != plain and weights.is_quantized:
            stored = ctypes.string_at(ggml.get_data(layer.weights[-1]), source.nbytes)
            if stored == source.tobytes() and source.min() != source.max():
                raise RuntimeError(f"{name} left the weights as they were")
        return name

    def prepare(self, task: Task) -> Route:
        import numpy as np

        a, b = task.a, task.b
        if len(b.shape) != 2 or not b.trans or a.trans or a.trans_batch or task.alpha != 1:
            raise UnsupportedError("it takes only linear layers: A times one [N, K] matrix")
        if task.has_epilogue:
            raise UnsupportedError("it is set up without a bias or an activation")
        if a.strides or b.strides:
            raise UnsupportedError("it is set up for dense operands only")
        if a.size == 0 or b.size == 0:
            raise UnsupportedError("it takes no empty operand")
        ggml = self._ggml
        layer = Layer(ggml, task)
        kernel = "mul_mat"
        if b.is_quantized or task.packed:
            kernel += f", {self._load(layer, b)}"
        else:
            layer.map_weights()

        graphs = layer.graphs()
        plan = ggml.graph_plan(graphs[0], task.threads, self._pool)
        plan.work_data = layer.floats(plan.work_size // 4 + 1).ctypes.data
        compute, plan_pointer = ggml.graph_compute, ctypes.pointer(plan)

        def deliver() -> None:
            np.copyto(as_array(task.y).reshape(-1), layer.y, casting="unsafe")
            layer.y.fill(np.nan)  # so that the next turn cannot live on this one's result

        calls = [partial(compute, graph, plan_pointer) for graph in graphs]
        if b.is_quantized:
            rounding = ggml.activation_type(b.gguf_type)
            return Route(calls, kernel, quantize_a=rounding, after_turn=deliver)
        return Route(calls, kernel, inputs=b.dtype, after_turn=deliver)


if __name__ == "__main__":
    peer = Peer()
    serve(peer.start, peer.prepare)
