"""The peer's side of the protocol in docs/peer-protocol.md.

A peer passes two functions to serve(). It imports its library inside them, so that a library that
is not installed is reported as missing.
"""

from __future__ import annotations

import functools
import gc
import itertools
import json
import math
import mmap
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, TextIO

PROTOCOL_VERSION = 3

Message = dict[str, Any]
Call = Callable[[], object]


class UnsupportedError(Exception):
    """The peer declines this case."""


@dataclass
class Operand:
    """An array, or quantised weights, in memory that is shared with the command."""

    memory: memoryview
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements; none means dense and row-major
    trans: bool
    trans_batch: bool
    layout: str  # this and the rest are for quantised weights
    scales_offset: int
    block: int
    block_bytes: int
    gguf_type: int

    @property
    def is_quantized(self) -> bool:
        return bool(self.layout)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axes(self) -> list[int]:
        """The permutation that turns the stored array into op(array)."""
        axes = list(range(len(self.shape)))
        if self.trans_batch:
            axes = [*axes[1:-1], 0, axes[-1]]
        if self.trans and len(axes) >= 2:
            axes[-2], axes[-1] = axes[-1], axes[-2]
        return axes


def as_array(operand: Operand) -> Any:
    """A float operand as it is stored, in NumPy."""
    import numpy as np

    dtype: Any = {"f32": np.float32, "f16": np.float16}.get(operand.dtype)
    if dtype is None:
        import ml_dtypes

        dtype = ml_dtypes.bfloat16
    if operand.strides:
        strides = [stride * np.dtype(dtype).itemsize for stride in operand.strides]
        return np.ndarray(operand.shape, dtype, operand.memory, strides=strides)
    return np.frombuffer(operand.memory, dtype, operand.size).reshape(operand.shape)


def as_blocks(operand: Operand) -> Any:
    """Weights in the gguf layout, as [N, blocks of a row, bytes of a block] in NumPy."""
    import numpy as np

    n, k = operand.shape
    return np.frombuffer(operand.memory, np.uint8).reshape(
        n, k // operand.block, operand.block_bytes
    )


@dataclass
class Task:
    """y = activation(alpha * op(a) @ op(b) + beta * bias). If `packed`, b is constant."""

    a: Operand
    b: Operand
    y: Operand
    alpha: float
    packed: bool
    threads: int
    b_copies: list[Operand]  # equal to b, and used in turn
    resources: ExitStack  # closed when the case is released
    made: dict[str, Any] = field(default_factory=dict)  # by once()
    bias: Operand | None = None
    beta: float = 1.0
    activation: str = "none"
    device: str = "cpu"
    evict_bytes: int = 0  # of other memory, which a GPU reads before each call

    @property
    def dtypes(self) -> set[str]:
        return {operand.dtype for operand in (self.a, self.b, self.y, self.bias) if operand}

    @property
    def has_epilogue(self) -> bool:
        return self.bias is not None or self.activation != "none"

    def once(self, name: str, make: Callable[[], Any]) -> Any:
        """What make() first returned under this name, so that b's copies can share a buffer."""
        if name not in self.made:
            self.made[name] = make()
        return self.made[name]


@dataclass
class Route:
    """How a peer computes a task, and the formats that it rounds inputs and sums to."""

    calls: Sequence[Call]  # one for each copy of b
    kernel: str
    inputs: str = "f32"
    sums: str = "f32"
    quantize_a: str = "none"
    wait: Call = lambda: None  # until the calls so far have ended
    after_turn: Call = lambda: None  # not timed
    matrix_cores: bool = False
    narrow_parts: bool = False
    time_turn: Callable[[Message], float] | None = None  # answers "run", on a device


@dataclass
class Hello:
    threads: int
    device: str


def float_peer(prepare_one: Callable[[Task], Route]) -> Callable[[Task], Route]:
    """A prepare function, from one that knows neither quantised weights nor copies of b."""

    def prepare(task: Task) -> Route:
        if task.b.is_quantized:
            raise UnsupportedError(f"it has no {task.b.dtype.upper()} product on the CPU")
        routes = [prepare_one(replace(task, b=copy)) for copy in task.b_copies]
        return replace(routes[0], calls=[route.calls[0] for route in routes])

    return prepare


def _map_copies(request: Message, name: str) -> list[Operand]:
    tensor = request[name]
    writable = name == "y"
    with open(tensor["path"], "r+b" if writable else "rb") as file:
        memory = mmap.mmap(
            file.fileno(),
            0,
            flags=mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0),
            prot=mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0),
        )
    return [
        Operand(
            memoryview(memory)[copy * tensor.get("copy_stride", 0) :][: tensor["bytes"]],
            tensor["dtype"],
            tuple(tensor["shape"]),
            tuple(tensor.get("strides", ())),
            request.get(f"trans_{name}", False),
            request.get(f"trans_batch_{name}", False),
            tensor.get("layout", ""),
            tensor.get("scales_offset", 0),
            tensor.get("block", 0),
            tensor.get("block_bytes", 0),
            tensor.get("gguf_type", 0),
        )
        for copy in range(tensor.get("copies", 1))
    ]


class _Session:
    def __init__(self, start: Callable[[Hello], str], prepare: Callable[[Task], Route]) -> None:
        self._start = start
        self._prepare = prepare
        self._hello = Hello(1, "cpu")
        self._task: Task | None = None
        self._route: Route | None = None
        self._calls: Iterator[Call] = iter(())
        self._resources = ExitStack()

    def hello(self, request: Message) -> Message:
        if request["protocol"] != PROTOCOL_VERSION:
            raise UnsupportedError(f"only protocol {PROTOCOL_VERSION} is supported")
        self._hello = Hello(request["threads"], request["device"])
        version = self._start(self._hello)
        gc.freeze()  # so that release() does not walk the whole library each time
        return {"version": version}

    def prepare(self, request: Message) -> Message:
        (a,), b, (y,) = (_map_copies(request, name) for name in "aby")
        alpha, packed = float(request["alpha"]), request["packed"]
        self._task = Task(a, b[0], y, alpha, packed, self._hello.threads, b, self._resources)
        if "bias" in request:
            (self._task.bias,) = _map_copies(request, "bias")
            self._task.beta = float(request["beta"])
        self._task.activation = request.get("activation", "none")
        self._task.device = self._hello.device
        self._task.evict_bytes = request.get("evict_bytes", 0)
        route = self._route = self._prepare(self._task)
        self._calls = itertools.cycle(route.calls)
        keys = ("kernel", "inputs", "sums", "quantize_a", "matrix_cores", "narrow_parts")
        return {key: getattr(route, key) for key in keys}

    def run(self, request: Message) -> Message:
        if self._route is None:
            raise RuntimeError("run came before prepare")
        if self._route.time_turn:
            return {"seconds": self._route.time_turn(request)}
        for call in itertools.islice(self._calls, request["warmup"]):
            call()
        self._route.wait()
        start = time.perf_counter()
        for call in itertools.islice(self._calls, request["calls"]):
            call()
        self._route.wait()
        seconds = time.perf_counter() - start
        self._route.after_turn()
        return {"seconds": seconds}

    def release(self, _request: Message) -> Message:
        self._task = self._route = None
        self._calls = iter(())
        self._resources.close()
        gc.collect()
        return {}

    def answer(self, request: Message) -> Message:
        handlers = {
            "hello": self.hello,
            "prepare": self.prepare,
            "run": self.run,
            "release": self.release,
        }
        try:
            return handlers[request["op"]](request)
        except UnsupportedError as error:
            return {"unsupported": str(error)}
        except ImportError as error:
            return {"missing": f"{error} in {sys.executable}"}
        except Exception as error:  # whatever the library raises costs one case, not the run
            return {"error": f"{type(error).__name__}: {error}"}


@functools.cache
def claim_output() -> TextIO:
    """The stream for replies. From now on, what a library prints goes to standard error."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return replies


def serve(start: Callable[[int], str], prepare: Callable[[Task], Route]) -> None:
    """serve_on_device(), for a peer that has only the CPU. start() takes the thread count."""

    def start_on_cpu(hello: Hello) -> str:
        if hello.device != "cpu":
            raise UnsupportedError("it runs only on the CPU")
        return start(hello.threads)

    serve_on_device(start_on_cpu, prepare)


def serve_on_device(start: Callable[[Hello], str], prepare: Callable[[Task], Route]) -> None:
    """Answers requests until the input ends.

    start(hello) loads the library and returns its version. prepare(task) does all that is not
    to be timed.
    """
    replies = claim_output()
    gc.disable()  # a collection would be timed as the library's
    session = _Session(start, prepare)
    for line in sys.stdin:
        print(json.dumps(session.answer(json.loads(line))), file=replies, flush=True)
