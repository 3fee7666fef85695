#!/usr/bin/env python3
"""Checks the inner loops of kernels that cannot run natively, on llvm-mca's models of their CPUs.

Usage: scripts/check-inner-loops.py [FILTER], after `make` and `make test-arm`.

A kernel's inner loop is the loop of its function that has the most multiply instructions and no
loop inside it. Its bound is the time that those instructions need alone, with any that the row
names as unavoidable. A loop that is over 15% slower than its bound is marked SHORT. The check fails
if a loop stores a register on the stack. LLVM_SUFFIX picks the tools' version (default: -22).
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
SUFFIX = os.environ.get("LLVM_SUFFIX", "-22")
ITERATIONS = 100
LEAST_SHARE = 1 / 1.15


@dataclass(frozen=True)
class Check:
    source: str  # of its object file
    function: str  # a pattern for its demangled name
    multiplies: str  # a pattern for mnemonics
    cpus: tuple[str, ...]
    scaling: str = "$^"  # the mnemonics that apply MXFP4's scales, on the same units
    held_sums: int = 0  # how many running sums live in L1 by design

    @property
    def is_arm(self) -> bool:
        return "neon" in self.source


OLDER = ("neoverse-n1",)
NEWER = ("neoverse-v1", "neoverse-v2")
APPLE = ("apple-m2",)
SCALING = "fmla|fmul|fsub|scvtf|saddl|addp"
MXFP4 = r".*Kind\{32, false, false, true\}"  # its Kind
CHECKS = [
    Check(
        "cpu/isa/avx2_quantized",
        "int8_panel_strip<.*Vnni" + MXFP4,
        "vpdpbusd",
        ("alderlake",),
        "vfmadd|vsubps",
        12,
    ),
    Check("cpu/isa/neon", r"outer_strip<.*Operands\)0, 6,", "fmla", OLDER + NEWER + APPLE),
    Check("cpu/isa/neon_bf16", r"outer_strip<.*, 6,", "bfmmla", NEWER),
    Check("decoders/neon_mxfp4", "scaled_panel_strip<.*, 6,", "fmla", OLDER + NEWER + APPLE),
    Check(
        "cpu/isa/neon_quantized", "int8_panel_strip" + MXFP4, "smlal|smull", OLDER + NEWER, SCALING
    ),
    Check(
        "cpu/isa/neon_dot_quantized",
        "int8_panel_strip" + MXFP4,
        "sdot",
        OLDER + NEWER + APPLE,
        SCALING,
    ),
    Check(
        "cpu/isa/neon_i8mm_quantized", "int8_panel_strip" + MXFP4, "smmla", NEWER + APPLE, SCALING
    ),
]


def llvm(tool: str, *arguments: object, text: str = "") -> str:
    command = [f"llvm-{tool}{SUFFIX}", *map(str, arguments)]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def loops_of(check: Check) -> list[list[str]]:
    """The innermost loops of the functions that match, without their closing branches."""
    build = ROOT / "build" / ("arm" if check.is_arm else "release")
    path = build / f"src/CMakeFiles/tilemul_objects.dir/{check.source}.cpp.o"
    listing = llvm("objdump", "-dC", "--no-show-raw-insn", path)
    loops = []
    for function in listing.split("\n\n"):
        title, _, body = function.partition("\n")
        if not re.search(check.function, title):
            continue
        lines = re.findall(r"^ *([0-9a-f]+):\s+(.*?)\s*(?:<.*|//.*|# .*)?$", body, re.MULTILINE)
        code = [(int(address, 16), text) for address, text in lines]
        branch = r"(?:j\w+|b|b\.\w+|cbn?z|tbn?z)\s.*?0x([0-9a-f]+)$"
        jumps = {at: int(to[1], 16) for at, text in code if (to := re.match(branch, text))}
        spans = [(to, at) for at, to in jumps.items() if to <= at]
        for begin, end in spans:
            if not any(begin <= b and e < end for b, e in spans):
                loops.append([text for at, text in code if begin <= at < end and at not in jumps])
    return loops


def matching(loop: list[str], mnemonics: str) -> list[str]:
    return [text for text in loop if re.match(rf"(\{{vex\}}\s*)?({mnemonics})", text)]


def simulate(loop: list[str], check: Check, cpu: str, figure: str) -> float:
    triple = "aarch64" if check.is_arm else "x86_64"
    options = (f"-mtriple={triple}", f"-mcpu={cpu}", f"-iterations={ITERATIONS}")
    report = llvm("mca", *options, text="\n".join(loop))
    return float(report.partition(figure + ":")[2].split()[0])


def spills_of(loop: list[str]) -> int:
    store = r"vmov\w+\s+%[xyz]mm\d+, .*\(%r[sb]p\)|st[rp]\s+q\d+.*\[sp"
    return sum(bool(re.match(store, text)) for text in loop)


def main(wanted: str = "") -> int:
    failures = 0
    for check in CHECKS:
        if wanted not in check.source + check.function:
            continue
        loop = max(loops_of(check), key=lambda each: len(matching(each, check.multiplies)))
        multiplies = matching(loop, check.multiplies)
        spills = max(spills_of(loop) - check.held_sums, 0)
        print(f"{check.source}: {check.function}: {len(multiplies)} multiplies, {spills} spills")
        failures += spills > 0 or not multiplies
        for cpu in check.cpus:
            cycles = simulate(loop, check, cpu, "Total Cycles") / ITERATIONS
            alone, bound = (
                simulate(part, check, cpu, "Block RThroughput") / cycles
                for part in (multiplies, multiplies + matching(loop, check.scaling))
            )
            mark = "" if bound >= LEAST_SHARE else "  SHORT"
            print(f"  {cpu:<12} {cycles:6.1f} cycles: {bound:.0%} of bound, {alone:.0%} pure{mark}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
