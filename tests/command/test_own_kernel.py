"""A user's kernel in a race, and every peer on products with a bias and an activation."""

import json
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/peer/split_k.py"
QUICK = ("--rounds", 1)

GENERAL_PEER = """
import numpy as np
from helper import DOUBLED  # a neighbour of the script
from tilemul_peer import serve
print("chatter, which is no reply")

def weights(p):
    if p.layout is None:
        return p.b.astype(np.float32)
    codes = np.stack([p.b & 15, p.b >> 4], -1).reshape(*p.scales.shape, 32)
    return (DOUBLED[codes] * np.exp2(p.scales - 128.0)[..., None]).reshape(len(p.b), -1).T

def prepare(p):
    def call():
        y = p.alpha * (p.a.astype(np.float32) @ weights(p))
        if p.bias is not None:
            y += p.beta * p.bias.astype(np.float32)
        p.y[...] = np.maximum(y, 0) if p.activation == "relu" else y
    return call

serve(prepare, version="2.5")
"""


def test_the_example_is_checked_and_timed_hot_and_cold(tilemul):
    run = ("bench", "--shape", "3x300x301", "--shape", "2x3x4", "--peers", EXAMPLE, *QUICK)
    assert "against split_k: faster in" in (hot := tilemul(*run, "--trans-b"))
    assert "of 2 cases\n" in hot
    cold = tilemul(*run, "--cold")
    assert "B needs 256 KiB to be kept out of the caches: f32-2x3x4" in cold
    assert "against split_k" in cold
    assert "not run: plain f32 products only" in tilemul(*run, "--dtype", "f16")


def test_a_script_sees_every_kind_of_operand(tilemul, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/helper.py").write_text(
        "import numpy\nDOUBLED = numpy.outer([1, -1], [0, 1, 2, 3, 4, 6, 8, 12]).ravel()"
    )
    (tmp_path / "lib/my kernel.py").write_text(GENERAL_PEER)
    (tmp_path / "list.csv").write_text(
        "dtype,batch,M,N,K,tA,tB,lda,alpha,beta,bias,activation\n"
        "f16,2,3,5,7,T,T,9,0.5,2,,\nbf16,1,3,5,7,N,N,,,,1,relu\nmxfp4,1,3,5,64,N,T,,,,1,\n"
    )
    output = tilemul("bench", "list.csv", "--peers", "mine=lib/my kernel.py", *QUICK)
    assert "mine 2.5" in output
    assert "against mine: faster in" in output
    assert "of 3 cases\n" in output


@pytest.mark.parametrize(
    ("script", "shown"),
    [
        ("serve(lambda p: lambda: p.y.fill(0))", "WRONG: Y[0, 0] is 0"),
        ("serve(lambda p: None)", "failed: TypeError: prepare returned NoneType"),
        ("serve(lambda p: lambda: p.a.fill(0))", "read-only"),
        ("import no_such_module", "crashed: exit status 1: ModuleNotFoundError"),
        ("pass", "without calling tilemul_peer.serve"),
    ],
)
def test_a_faulty_script_is_named_and_the_run_goes_on(tilemul, tmp_path, script, shown):
    (tmp_path / "k.py").write_text("from tilemul_peer import serve\n" + script)
    assert shown in tilemul("bench", "--shape", "2x3x4", "--peers", "k.py", *QUICK)


@pytest.mark.parametrize("columns", ["bias\n2,3,4,1", "beta\n2,3,4,0.01", "activation\n2,3,4,silu"])
def test_a_kernel_that_ignores_the_epilogue_is_wrong(tilemul, tmp_path, columns):
    (tmp_path / "list.csv").write_text("M,N,K," + columns)
    (tmp_path / "k.py").write_text(
        "import numpy, tilemul_peer\n"
        "tilemul_peer.serve(lambda p: lambda: numpy.matmul(p.a, p.b, out=p.y))"
    )
    assert "WRONG: Y[0, " in tilemul("bench", "list.csv", "--peers", "k.py", *QUICK)


def test_patience_keeps_a_slow_kernel_in_the_race(tilemul, tmp_path):
    (tmp_path / "k.py").write_text(
        "import time, numpy, tilemul_peer\n"
        "tilemul_peer.serve(lambda p: lambda: (time.sleep(0.3), numpy.matmul(p.a, p.b, out=p.y)))"
    )
    assert "against k: " in tilemul("bench", "--shape", "2x3x4", "--peers", "k.py", *QUICK)


def test_any_program_that_speaks_the_protocol_can_race(tilemul, tmp_path):
    program = tmp_path / "other build"
    program.write_text(f"#!/bin/sh\nexec '{tilemul.path}' peer\n")
    run = ("bench", "--shape", "2x3x4", *QUICK, "--peers")
    assert "neither a .py file nor executable" in tilemul(*run, "./other build", status=2)
    program.chmod(0o755)
    assert "against other build: faster in" in tilemul(*run, "./other build")
    assert "there is no file absent.py" in tilemul(*run, "absent.py", status=2)
    assert "cannot be the name" in tilemul(*run, "numpy=other build", status=2)


def test_libraries_agree_on_biases_and_activations(tilemul, tmp_path):
    def case(dtype, a, b, bias, **attrs):
        shapes = {"A": a, "B": b, "C": bias}
        inputs = {
            k: {"shape": s, "dtype": dtype, "scale": 1} for k, s in shapes.items() if s is not None
        }
        return {"inputs": inputs, "attrs": attrs}

    activations = ["relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"]
    cases = [case("f32", [5, 9], [9, 7], [7], activation=name) for name in activations]
    for dtype in ("f32", "f16", "bf16"):
        cases += [
            case(dtype, [5, 9], [7, 9], [5, 1], transB=1, alpha=2, beta=-0.5, activation="relu"),
            case(dtype, [2, 3, 5, 9], [3, 9, 7], [2, 1, 1, 7]),
            case(dtype, [1, 9], [9, 7], []),
            case(dtype, [2, 5, 9], [9], None, activation="tanh"),
        ]
    (tmp_path / "cases.json").write_text(json.dumps({"cases": cases}))
    output = tilemul("bench", "cases.json", "--peers", "numpy,torch,onnxruntime", *QUICK)
    assert "18 of 18 cases correct" in output
    finished = {"numpy": 14, "torch": 18, "torch-f32": 8, "onnxruntime": 18}
    for peer, count in finished.items():
        assert f" of {count} cases" in output.split(f"against {peer}:")[1].splitlines()[0], output
