"""`tilemul` with --device webgpu."""

import csv
import json
import os
import re

import pytest

CASES = [
    {"name": "scores", "attrs": {"alpha": 0.125, "transB": 1}, "A": [2, 20, 8], "B": [2, 24, 8]},
    {"name": "batch", "attrs": {"transBatchB": 1}, "A": [2, 3, 40], "B": [40, 2, 24]},
    {"name": "decode", "attrs": {"alpha": 0.5}, "A": [1, 64], "B": [64, 32], "dtype": "f16"},
]


def write_cases(folder):
    def inputs(case):
        return {name: {"dtype": case.get("dtype", "f32"), "shape": case[name]} for name in "AB"}

    cases = [{"name": c["name"], "attrs": c["attrs"], "inputs": inputs(c)} for c in CASES]
    (folder / "cases.json").write_text(json.dumps({"cases": cases}))


def rows_of(folder):
    with open(folder / "results.csv") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("flags", [(), ("--packed",)])
def test_it_races_onnx_runtime_and_records_no_time_of_a_software_adapter(tilemul, flags):
    write_cases(tilemul.folder)
    text = tilemul(
        *("bench", "cases.json", "--device", "webgpu", "--peers", "onnxruntime,numpy"),
        *("--rounds", 2, "--out", "run", *flags),
    )
    assert "WebGPU provider" in text
    assert "it runs only on the CPU" in text
    rows = rows_of(tilemul.folder / "run")
    assert [(row["contender"], row["status"]) for row in rows] == len(CASES) * [
        ("tilemul", "ok"),
        ("onnxruntime", "ok"),
    ]
    software = "whose times mean nothing" in text
    assert software == bool(re.search("llvmpipe|SwiftShader", text))
    assert all((row["median_ns"] == "") == software for row in rows)
    assert "run/report.html" in tilemul("report", "run")


def test_the_fused_suite_is_correct_at_full_size(tilemul):
    # All of it takes a software adapter some minutes, so that is for `make test-full`.
    is_whole = os.environ.get("TILEMUL_TEST_THINNING") == "1"
    only = () if is_whole else ("--filter", "3x129x513x131")
    tilemul("bench", "fused", "--device", "webgpu", "--rounds", 1, "--out", "run", *only)
    statuses = [row["status"] for row in rows_of(tilemul.folder / "run")]
    assert statuses == ["ok"] * (37 if is_whole else 2)


def test_info_names_the_adapter(tilemul):
    assert re.search(r"webgpu +\S.*, bindings of .*, 15 kernels", tilemul("info"))


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({"TILEMUL_WEBGPU_LIBRARY": ""}, "pip install wgpu"),
        ({"TILEMUL_WEBGPU_LIBRARY": "absent.so"}, "could not be loaded: absent.so"),
        ({"TILEMUL_WEBGPU_LIBRARY": "libm.so.6"}, "lacks wgpuCreateInstance"),
        (
            {"VK_ICD_FILENAMES": "absent.json", "__EGL_VENDOR_LIBRARY_FILENAMES": "absent.json"},
            "libvulkan1",
        ),
    ],
)
def test_what_is_missing_is_named(tilemul, variables, advice):
    assert advice in tilemul("selftest", "--device", "webgpu", status=2, **variables)
