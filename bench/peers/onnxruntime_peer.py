"""ONNX Runtime as a peer: a FusedMatMul or Gemm node and any epilogue, on the shared operands."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from protocol import Operand, Route, Task, UnsupportedError, float_peer, serve

ELEMENT_TYPES = {"f32": 1, "f16": 10, "bf16": 16}  # onnx.TensorProto.DataType
LARGEST_MODEL = 2**31 - 2**20  # a protocol buffer holds under 2 GiB


def start(_threads: int) -> str:
    import onnx
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)  # failures arrive as exceptions
    return f"{onnxruntime.__version__} (onnx {onnx.__version__})"


# The operator, its domain and its attributes.
ACTIVATIONS: dict[str, tuple[str, str, dict[str, float]]] = {
    "relu": ("Relu", "", {}),
    "gelu": ("Gelu", "com.microsoft", {}),
    "gelu_tanh": ("FastGelu", "com.microsoft", {}),
    "silu": ("QuickGelu", "com.microsoft", {"alpha": 1.0}),
    "sigmoid": ("Sigmoid", "", {}),
    "tanh": ("Tanh", "", {}),
}


def is_gemm(task: Task) -> bool:
    """Gemm takes the bias itself, and the optimiser fuses an activation into it."""
    return task.has_epilogue and len(task.a.shape) == len(task.b.shape) == 2


def product_nodes(
    task: Task, a: str, b: str, bias: str, y: str, as_gemm: bool = False
) -> list[Any]:
    from onnx import helper

    flags = {"alpha": task.alpha, "transA": int(task.a.trans), "transB": int(task.b.trans)}
    nodes: list[Any] = []
    if as_gemm or is_gemm(task):
        inputs = [a, b, bias] if task.bias else [a, b]
        nodes.append(helper.make_node("Gemm", inputs, ["sum"], beta=task.beta, **flags))
    else:
        flags |= {"transBatchA": int(task.a.trans_batch), "transBatchB": int(task.b.trans_batch)}
        nodes.append(
            helper.make_node("FusedMatMul", [a, b], ["ab"], domain="com.microsoft", **flags)
        )
        if task.bias and task.beta != 1:
            raise UnsupportedError("only Gemm has a beta, and it has no batches")
        if task.bias:
            nodes.append(helper.make_node("Add", ["ab", bias], ["sum"]))
    return activation_nodes(task, nodes, y)


def activation_nodes(task: Task, nodes: list[Any], y: str) -> list[Any]:
    """`nodes`, then any activation, with the last one's output called `y`."""
    from onnx import helper

    if task.activation != "none":
        operator, domain, attributes = ACTIVATIONS[task.activation]
        nodes.append(helper.make_node(operator, nodes[-1].output, [y], domain=domain, **attributes))
    nodes[-1].output[0] = y
    return nodes


def build_model(
    task: Task, make_nodes: Callable[..., list[Any]] = product_nodes, *, by_way_of_f32: bool = False
) -> bytes:
    from onnx import helper

    def describe(name: str, operand: Operand) -> Any:
        return helper.make_tensor_value_info(name, ELEMENT_TYPES[operand.dtype], operand.shape)

    def node_name(name: str, operand: Operand | None) -> str:
        return f"{name}_f32" if by_way_of_f32 and operand and operand.dtype != "f32" else name

    a, b, y = node_name("a", task.a), node_name("b", task.b), node_name("y", task.y)
    bias = node_name("bias", task.bias)
    nodes = [
        helper.make_node("Cast", [name], [wide], to=ELEMENT_TYPES["f32"])
        for name, wide in (("a", a), ("b", b), ("bias", bias))
        if wide != name
    ]
    nodes += make_nodes(task, a, b, bias, y)
    if y != "y":
        nodes.append(helper.make_node("Cast", [y], ["y"], to=ELEMENT_TYPES[task.y.dtype]))

    graph = helper.make_graph(nodes, "product", [describe("a", task.a)], [describe("y", task.y)])
    if task.bias:
        graph.input.append(describe("bias", task.bias))
    if task.packed:
        # As an initializer, B is converted and packed once, when the session is made.
        weights = graph.initializer.add(name="b", data_type=ELEMENT_TYPES[task.b.dtype])
        weights.dims.extend(task.b.shape)
        weights.raw_data = bytes(task.b.memory)
    else:
        graph.input.append(describe("b", task.b))
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString())


def open_session(task: Task) -> tuple[Any, str]:
    """The product in its own type if ONNX Runtime takes that, or else between casts."""
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as errors

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = task.threads
    options.inter_op_num_threads = 1
    if task.packed and len(task.b_copies) > 1:
        # Each copy has a session, whose threads would go on spinning against the next one's.
        options.add_session_config_entry("session.force_spinning_stop", "1")
    load = partial(
        onnxruntime.InferenceSession, sess_options=options, providers=["CPUExecutionProvider"]
    )
    kernel = "Gemm" if is_gemm(task) else "FusedMatMul"
    if len(task.dtypes) == 1:
        try:
            return load(build_model(task)), kernel
        except (errors.NotImplemented, errors.InvalidGraph):
            pass
    return load(build_model(task, by_way_of_f32=True)), f"{kernel} by way of f32"


def prepare(task: Task) -> Route:
    import numpy as np

    if task.a.strides or task.b.strides:
        raise UnsupportedError("its tensors have no strides")
    if task.packed and len(task.b.memory) > LARGEST_MODEL:
        raise UnsupportedError("B is too large for an initializer")
    make = partial(open_session, task)
    session, kernel = make() if task.packed else task.once("session", make)
    binding = session.io_binding()

    def bind(method: Any, name: str, operand: Operand) -> None:
        address = np.frombuffer(operand.memory, np.uint8).ctypes.data
        method(name, "cpu", 0, ELEMENT_TYPES[operand.dtype], list(operand.shape), address)

    bind(binding.bind_input, "a", task.a)
    if not task.packed:
        bind(binding.bind_input, "b", task.b)
    if task.bias:
        bind(binding.bind_input, "bias", task.bias)
    bind(binding.bind_output, "y", task.y)
    return Route([partial(session.run_with_iobinding, binding)], kernel)


if __name__ == "__main__":
    serve(start, float_peer(prepare))
