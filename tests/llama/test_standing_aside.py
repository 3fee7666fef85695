"""Where the plug-in cannot work, it says why in one line and ggml goes on without it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import ctypes
from ggml_graphs import Ggml
ggml = Ggml()
version = ctypes.c_int.from_address(ggml.cpu)
{}
print("TILEMUL" in ggml.extra_types())
"""


def outcome(lines, **variables):
    """Whether it attached, and what it said."""
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM.format(lines)],
        cwd=Path(__file__).parent,
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        check=True,
    )
    return done.stdout == "True\n", done.stderr.splitlines()


@pytest.mark.parametrize(
    ("lines", "variables", "reason"),
    [
        ("version.value = 4; ggml.attach()", {}, "API version 4, has buffers of an unknown layout"),
        ("version.value = 2; ggml.attach()", {}, "API version 2, has buffers of an unknown layout"),
        ("ggml.attach(ctypes.addressof(on_heap := ctypes.c_int(3)))", {}, "linked statically"),
        (
            "ggml.attach(ctypes.cast(ctypes.CDLL('libc.so.6').puts, ctypes.c_void_p).value)",
            {},
            "does not export _Z39ggml_backend_cpu_get_extra_buffer_typesv",
        ),
        ("ggml.attach(); ggml.attach()", {"TILEMUL_ISA": "portable"}, "not known to be faster"),
        ("ggml.attach()", {"TILEMUL_ISA": "mmx"}, "mmx"),
        ("ggml.attach()", {"TILEMUL_GGML_QUANTIZE_A": "int4"}, "none of auto, int8, none"),
    ],
)
def test_it_says_why(lines, variables, reason):
    attached, said = outcome(lines, **variables)
    assert not attached
    assert len(said) == 1
    assert reason in said[0]
    assert said[0].endswith("so the program runs as stock")


def test_slow_kernels_can_be_asked_for():
    variables = {"TILEMUL_ISA": "portable", "TILEMUL_GGML_CLAIM": "weights"}
    assert outcome("ggml.attach()", **variables) == (True, [])
