"""A GPU as PyTorch sees it: copies of the operands, and laps between its events."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from protocol import Call, Hello, Message, Operand, Task
from torch_peer import as_tensor

# Half a millisecond, which is longer than Python takes to queue a lap.
CYCLES_TO_QUEUE_A_LAP = 1_000_000


def start(hello: Hello) -> str:
    """Makes it the current GPU, which ROCm's build calls "cuda" too, and returns the versions."""
    import torch

    kind, _, index = hello.device.partition(":")
    runtime = torch.version.hip or torch.version.cuda
    number = int(index or 0)
    if kind != ("hip" if torch.version.hip else "cuda") or number >= torch.cuda.device_count():
        raise ImportError(f"PyTorch {torch.__version__} has no {hello.device}")
    torch.cuda.set_device(number)
    torch.set_num_threads(hello.threads)
    torch.set_grad_enabled(False)
    warnings.filterwarnings("ignore", "The given buffer is not writable")
    return f"{torch.__version__} ({kind.upper()} {runtime})"


def bytes_on_gpu(operand: Operand) -> Any:
    import torch

    return torch.frombuffer(operand.memory, dtype=torch.uint8).to("cuda")


def on_gpu(operand: Operand) -> Any:
    """A float operand as it is stored, gaps included."""
    host = as_tensor(operand)
    if operand.size == 0:
        return host.to("cuda")
    return bytes_on_gpu(operand).view(host.dtype).as_strided(host.shape, host.stride())


class Stopwatch:
    """It keeps to the method of tilemul's own, in src/gpu/stopwatch.cpp."""

    def __init__(self, task: Task) -> None:
        import torch

        self._shared_y = as_tensor(task.y)
        self._ballast = torch.ones(task.evict_bytes // 4, device="cuda")
        self.y = on_gpu(task.y)
        task.resources.callback(torch.cuda.empty_cache)  # the other contenders need the memory

    def seconds(self, call: Call, warmup: int, calls: int) -> float:
        import torch

        event: Any = torch.cuda.Event
        laps = [[event(enable_timing=True) for _ in range(2)] for _ in range(warmup + calls)]
        for patience in (1, 10):
            torch.cuda._sleep(patience * CYCLES_TO_QUEUE_A_LAP * len(laps))
            for begin, end in laps:
                if len(self._ballast):
                    self._ballast.sum()
                begin.record()
                call()
                end.record()
            started_early = laps[0][0].query()
            torch.cuda.synchronize()
            if not started_early:
                break
        return float(sum(begin.elapsed_time(end) for begin, end in laps[warmup:])) / 1000

    def turns_of(self, call: Call, result: Call | None = None) -> Callable[[Message], float]:
        """For Route.time_turn. Unless the call writes `y`, result() gives its last result."""

        def time_turn(request: Message) -> float:
            if request["checked"]:
                self.y.copy_(self._shared_y)
            seconds = self.seconds(call, request["warmup"], request["calls"])
            if request["checked"]:
                self._shared_y.copy_(result() if result else self.y)
            return seconds

        return time_turn
