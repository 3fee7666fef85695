"""Races tilemul against PyTorch (cuBLAS) on the first NVIDIA GPU, and checks every result.

Usage: race.py LIBRARY SUITE_FILE...
"""

import json
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from binding import DTYPES, Tilemul

ROUNDS = 31
Contender = Callable[[], object]


@dataclass
class Case:
    """a and b are op(A) and op(B): views of tensors that are stored as the suite says."""

    name: str
    a: torch.Tensor
    b: torch.Tensor
    alpha: float = 1

    def empty_result(self) -> torch.Tensor:
        batch = torch.broadcast_shapes(self.a.shape[:-2], self.b.shape[:-2])
        return self.a.new_full((*batch, self.a.shape[-2], self.b.shape[-1]), torch.nan)


def operand(spec: dict[str, Any], trans: bool, trans_batch: bool = False) -> torch.Tensor:
    draw = torch.rand if spec.get("dist") == "uniform" else torch.randn
    tensor = draw(spec["shape"], dtype=DTYPES[spec["dtype"]], device="cuda")
    if trans_batch:
        tensor = tensor.movedim(0, -2)
    return tensor.mT if trans else tensor


def read_suite(path: Path) -> Iterator[Case]:
    suite = json.loads(path.read_text())
    if isinstance(suite, dict):
        for entry in suite["cases"]:
            attrs = entry.get("attrs", {})
            a, b = (
                operand(entry["inputs"][x], attrs.get(f"trans{x}"), attrs.get(f"transBatch{x}"))
                for x in "AB"
            )
            yield Case(entry["name"], a, b, attrs.get("alpha", 1))
        return
    for entry in suite:
        problem = entry["problem"]
        m, n, k = (problem[size] for size in "MNK")
        trans_a, trans_b = (flag == "T" for flag in problem["transpose"])
        a = operand({**problem, "shape": (k, m) if trans_a else (m, k)}, trans_a)
        b = operand({**problem, "shape": (n, k) if trans_b else (k, n)}, trans_b)
        yield Case(entry["name"], a, b)


def pytorch_forms(case: Case) -> list[Contender]:
    """Ways to write the case in PyTorch, of which the fastest counts. Most scale inside cuBLAS."""
    a, b, alpha, y = case.a, case.b, case.alpha, case.empty_result()
    forms: list[Contender] = [lambda: a @ b if alpha == 1 else (a @ b).mul_(alpha)]
    if b.dim() == 2:
        rows, result = a.flatten(0, -2), y.flatten(0, -2)
        forms.append(lambda: result.addmm_(rows, b, beta=0, alpha=alpha))
    elif a.dim() == 3:
        forms.append(lambda: y.baddbmm_(a, b, beta=0, alpha=alpha))
    else:
        pairs = list(zip(y, a, strict=True))
        forms.append(lambda: [out.baddbmm_(x, b, beta=0, alpha=alpha) for out, x in pairs])
    if b.shape[-1] == 1 and a.dim() == b.dim() == 2:
        forms.append(lambda: y[:, 0].addmv_(a, b[:, 0], beta=0, alpha=alpha))
    return forms


def is_correct(case: Case, y: torch.Tensor) -> bool:
    """Every element is within its own rounding, and a few f32 steps of |a| |b|, of f64's."""
    b = case.b.double()
    b_norms = b.norm(dim=-2, keepdim=True)
    for start in range(0, y.shape[-2], 256):
        a = case.a[..., start : start + 256, :].double()
        exact = case.alpha * (a @ b)
        scale = abs(case.alpha) * a.norm(dim=-1, keepdim=True) * b_norms
        allowed = torch.finfo(y.dtype).eps / 2 * exact.abs() + 2.0**-19 * scale
        if not ((y[..., start : start + 256, :] - exact).abs() <= allowed).all():
            return False
    return True


class Stopwatch:
    """Times contenders in turn with device events, each after a read that empties L2."""

    def __init__(self) -> None:
        cache_bytes = torch.cuda.get_device_properties(0).L2_cache_size
        self.ballast = torch.ones(cache_bytes, device="cuda")  # four times as large

    def microseconds(self, contenders: Sequence[Contender], rounds: int = ROUNDS) -> list[float]:
        for contender in contenders:
            contender()
        laps: list[list[tuple[Any, Any]]] = [[] for _ in contenders]
        for turn in range(rounds):
            for position in range(len(contenders)):
                index = (turn + position) % len(contenders)
                start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
                # The GPU spins meanwhile, so that it never waits for Python inside a lap.
                torch.cuda._sleep(400_000)
                self.ballast.sum()
                start.record()
                contenders[index]()
                end.record()
                laps[index].append((start, end))
        torch.cuda.synchronize()
        return [1000 * statistics.median(s.elapsed_time(e) for s, e in lap) for lap in laps]


def race_suite(tilemul: Tilemul, stopwatch: Stopwatch, path: Path) -> bool:
    print(f"\n| {path.stem} | kernel | tilemul, µs | PyTorch, µs | speed-up |")
    print("|---|---|--:|--:|--:|")
    ratios = []
    all_correct = True
    for case in read_suite(path):
        y = case.empty_result()
        call = tilemul.bind(case.a, case.b, y, case.alpha)
        ours, *theirs = stopwatch.microseconds([call, *pytorch_forms(case)])
        correct = is_correct(case, y)
        all_correct &= correct
        ratios.append(min(theirs) / ours)
        kernel = tilemul.explain(case.a, case.b, y).partition("\n")[0]
        verdict = f"{ratios[-1]:.2f}" if correct else "WRONG"
        print(f"| {case.name} | {kernel} | {ours:.1f} | {min(theirs):.1f} | {verdict} |")
    print(f"| geometric mean | | | | {statistics.geometric_mean(ratios):.2f} |")
    return all_correct


def main(library: str, *suites: str) -> int:
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = False
    tilemul, stopwatch = Tilemul(Path(library)), Stopwatch()
    one = torch.zeros(1, device="cuda")
    (floor,) = stopwatch.microseconds([one.zero_])
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print(f"Medians of {ROUNDS} rounds. A kernel that writes one element takes {floor:.1f} µs.")
    results = [race_suite(tilemul, stopwatch, Path(suite)) for suite in suites]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
