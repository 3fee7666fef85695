"""The peer's side of the protocol in docs/peer-protocol.md, on the standard library alone.

A peer passes two functions to serve(). It imports its library inside them, so that a library that
is not installed is reported as missing.
"""

from __future__ import annotations

import gc
import json
import math
import mmap
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

PROTOCOL_VERSION = 1

Message = dict[str, Any]


class UnsupportedError(Exception):
    """The peer declines this case."""


@dataclass
class Operand:
    """A dense, row-major array in memory that is shared with the command."""

    memory: mmap.mmap
    dtype: str
    shape: tuple[int, ...]
    trans: bool
    trans_batch: bool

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


@dataclass
class Task:
    """y = alpha * op(a) @ op(b). If `packed`, b may be prepared outside the timed calls."""

    a: Operand
    b: Operand
    y: Operand
    alpha: float
    packed: bool
    threads: int


@dataclass
class Route:
    """How a peer computes a task, and the formats that it rounds inputs and sums to."""

    call: Callable[[], object]
    kernel: str
    inputs: str = "f32"
    sums: str = "f32"


def _map_operand(request: Message, name: str) -> Operand:
    tensor = request[name]
    writable = name == "y"
    with open(tensor["path"], "r+b" if writable else "rb") as file:
        memory = mmap.mmap(
            file.fileno(),
            0,
            flags=mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0),
            prot=mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0),
        )
    return Operand(
        memory,
        tensor["dtype"],
        tuple(tensor["shape"]),
        request.get(f"trans_{name}", False),
        request.get(f"trans_batch_{name}", False),
    )


class _Session:
    def __init__(self, start: Callable[[int], str], prepare: Callable[[Task], Route]) -> None:
        self._start = start
        self._prepare = prepare
        self._threads = 1
        self._task: Task | None = None
        self._route: Route | None = None

    def hello(self, request: Message) -> Message:
        if request["protocol"] != PROTOCOL_VERSION or request["device"] != "cpu":
            raise UnsupportedError(f"only protocol {PROTOCOL_VERSION} on the CPU is supported")
        self._threads = request["threads"]
        version = self._start(self._threads)
        gc.freeze()  # so that release() does not walk the whole library each time
        return {"version": version}

    def prepare(self, request: Message) -> Message:
        a, b, y = (_map_operand(request, name) for name in "aby")
        self._task = Task(a, b, y, float(request["alpha"]), request["packed"], self._threads)
        route = self._route = self._prepare(self._task)
        return {"kernel": route.kernel, "inputs": route.inputs, "sums": route.sums}

    def run(self, request: Message) -> Message:
        if self._route is None:
            raise RuntimeError("run came before prepare")
        call = self._route.call
        for _ in range(request["warmup"]):
            call()
        start = time.perf_counter()
        for _ in range(request["calls"]):
            call()
        return {"seconds": time.perf_counter() - start}

    def release(self, _request: Message) -> Message:
        self._task = self._route = None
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


def serve(start: Callable[[int], str], prepare: Callable[[Task], Route]) -> None:
    """Answers requests until the input ends.

    start(threads) loads the library and returns its version. prepare(task) does all that is not
    to be timed.
    """
    # What a library prints must not be taken for a reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    gc.disable()  # a collection would be timed as the library's
    session = _Session(start, prepare)
    for line in sys.stdin:
        print(json.dumps(session.answer(json.loads(line))), file=replies, flush=True)
