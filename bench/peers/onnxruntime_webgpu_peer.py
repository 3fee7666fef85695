"""ONNX Runtime's WebGPU provider as a peer, with operands on the GPU and its calls captured."""

from __future__ import annotations

import functools
import itertools
import os
import timeit
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from onnxruntime_peer import (
    ELEMENT_TYPES,
    LARGEST_MODEL,
    activation_nodes,
    build_model,
    product_nodes,
)
from protocol import (
    Call,
    Hello,
    Operand,
    Route,
    Task,
    UnsupportedError,
    as_array,
    serve_on_device,
)

# Its own advice for speed: no checks beyond those that keep the process safe.
PROVIDER_OPTIONS = {"enableGraphCapture": "1", "validationMode": "wgpuOnly"}
CAPTURES = itertools.count()


@functools.cache
def provider() -> Any:
    # The command knows whether the adapter is software, and then records no time.
    os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
    import onnxruntime
    import onnxruntime_ep_webgpu as plugin

    onnxruntime.set_default_logger_severity(4)  # failures arrive as exceptions
    onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
    return next(d for d in onnxruntime.get_ep_devices() if d.ep_name == plugin.get_ep_name())


def start(_hello: Hello) -> str:
    import onnxruntime

    return f"{onnxruntime.__version__} (WebGPU provider {provider().ep_metadata['version']})"


def standard_nodes(task: Task, a: str, b: str, bias: str, y: str) -> list[Any]:
    """The provider has no FusedMatMul, so its flags and alpha become operators."""
    from onnx import helper

    nodes: list[Any] = []

    def apply(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"t{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def permuted(name: str, operand: Operand) -> str:
        axes = operand.axes
        return name if axes == sorted(axes) else apply("Transpose", name, perm=axes)

    def scaled(name: str, factor: float) -> str:
        value = helper.make_tensor("", ELEMENT_TYPES[task.y.dtype], [], [factor])
        return name if factor == 1 else apply("Mul", name, apply("Constant", value=value))

    result = scaled(apply("MatMul", permuted(a, task.a), permuted(b, task.b)), task.alpha)
    if task.bias:
        apply("Add", result, scaled(bias, task.beta))
    return activation_nodes(task, nodes, y)


def open_session(task: Task, make_nodes: Callable[..., list[Any]]) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    options.add_provider_for_devices([provider()], PROVIDER_OPTIONS)
    return onnxruntime.InferenceSession(build_model(task, make_nodes), options)


def on_gpu(session: Any, array: Any) -> Any:
    value = session.create_ortvalue_from_shape_and_type(array.shape, array.dtype.type, "webgpu")
    value.update_inplace(array)
    return value


def route_of(task: Task, kernel: str, make_nodes: Callable[..., list[Any]]) -> Route:
    import numpy as np
    import onnxruntime

    first = open_session(task, make_nodes)
    inputs = {"a": task.a} | ({"bias": task.bias} if task.bias else {})
    values = {name: on_gpu(first, as_array(operand)) for name, operand in inputs.items()}
    y, word = on_gpu(first, as_array(task.y)), on_gpu(first, np.zeros(1, np.float32))

    def call_on(b: Operand) -> Call:
        # As an initializer, each copy of B needs a session.
        is_new = task.packed and b is not task.b
        session = open_session(replace(task, b=b), make_nodes) if is_new else first
        binding = session.io_binding()
        own = {} if task.packed else {"b": on_gpu(session, as_array(b))}
        for name, value in (values | own).items():
            binding.bind_ortvalue_input(name, value)
        binding.bind_ortvalue_output("y", y)
        options = onnxruntime.RunOptions()
        options.add_run_config_entry("gpu_graph_id", str(next(CAPTURES)))
        call = functools.partial(session.run_with_iobinding, binding, options)
        for _ in range(2):  # to compile it, and then to capture it
            call()
        return call

    def fetch_y() -> None:
        as_array(task.y)[...] = y.numpy()

    calls = [call_on(copy) for copy in task.b_copies]
    word.numpy()
    return Route(calls, kernel, sums=task.y.dtype, wait=word.numpy, after_turn=fetch_y)


def seconds_of(route: Route) -> float:
    def turn() -> None:
        for call in itertools.islice(itertools.cycle(route.calls), max(len(route.calls), 4)):
            call()
        route.wait()

    return min(timeit.repeat(turn, number=1, repeat=3))


def prepare(task: Task) -> Route:
    if task.dtypes not in ({"f32"}, {"f16"}):
        raise UnsupportedError("it takes operands that are all f32 or all f16")
    if task.a.strides or task.b.strides:
        raise UnsupportedError("its tensors have no strides")
    if task.packed and len(task.b.memory) > LARGEST_MODEL:
        raise UnsupportedError("B is too large for an initializer")
    matmul = route_of(task, "MatMul", standard_nodes)
    if not len(task.a.shape) == len(task.b.shape) == 2:
        return matmul
    gemm = route_of(task, "Gemm", functools.partial(product_nodes, as_gemm=True))
    return min(matmul, gemm, key=seconds_of)


if __name__ == "__main__":
    serve_on_device(start, prepare)
