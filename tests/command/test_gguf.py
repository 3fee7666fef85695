"""GGUF files as shape lists, and GGUF's formats in records and in a user's kernel."""

import csv
import os
import struct
from pathlib import Path

import gguf
import numpy as np
import pytest
from conftest import Command
from gguf import GGMLQuantizationType as Type

Tensors = dict[str, tuple[Type, tuple[int, ...]]]

LAYER: Tensors = {
    "attn_norm.weight": (Type.F32, (256,)),
    "attn_q.weight": (Type.Q4_K, (256, 256)),
    "attn_v.weight": (Type.Q6_K, (64, 256)),
    "attn_output.weight": (Type.Q4_K, (256, 256)),
    "ffn_gate_inp.weight": (Type.F32, (4, 256)),
    "ffn_up_exps.weight": (Type.MXFP4, (4, 96, 256)),
    "ffn_up_exps.bias": (Type.F32, (4, 96)),
    "ffn_down.weight": (Type.IQ2_XS, (32, 256)),
    "ssm_conv1d.weight": (Type.F32, (256, 4)),
    "ssm_in.weight": (Type.BF16, (8, 256)),
}
MODEL: Tensors = {
    "token_embd.weight": (Type.Q8_0, (1000, 256)),
    **{f"blk.{index}.{name}": tensor for index in range(3) for name, tensor in LAYER.items()},
}
KINDS = [
    ("output", "q8_0", 1000),
    ("attn_q+attn_output", "q4_k", 256),
    ("attn_v", "q6_k", 64),
    ("ffn_gate_inp", "f32", 4),
    ("ffn_up_exps", "mxfp4", 96),
    ("ssm_in", "bf16", 8),
]

KERNEL = """
import gguf
from tilemul_peer import serve

def prepare(p):
    weights = gguf.dequantize(p.b, gguf.GGMLQuantizationType[p.format.upper()])
    def call():
        p.y[...] = p.a @ weights.reshape(len(p.b), -1).T
    return call

serve(prepare)
"""


def write(
    path: Path, tensors: Tensors, settings: dict[str, int] | None = None, big: bool = False
) -> bytes:
    writer = gguf.GGUFWriter(path, "llama", endianess=gguf.GGUFEndian(int(big)))
    writer.add_token_list([f"token {index}" for index in range(1000)])
    writer.add_token_scores([0.5] * 1000)
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_rope_freq_base(1e4)
    for key, value in (settings or {}).items():
        writer.add_uint16(key, value)
    for name, (kind, shape) in tensors.items():
        data = np.zeros(gguf.quant_shape_to_byte_shape(shape, kind), np.uint8)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path.read_bytes()


def test_each_kind_of_matrix_is_listed_once(tilemul: Command, tmp_path: Path) -> None:
    data = write(tmp_path / "model", MODEL)
    output = tilemul("list", "model", "--csv")
    assert [line for line in output.splitlines() if line.endswith(",0,1")] == [
        f"{role}-{kind}-{m}x{n}x256,{kind},1,{m},{n},256,0,1"
        for role, kind, n in KINDS
        for m in (1, 512)
    ]
    assert "tilemul has no iq2_xs weights: ffn_down-iq2_xs-32x256" in output
    assert "not multiplied: ffn_up_exps.bias, ssm_conv1d\n" in output
    assert "cut short" not in output

    (tmp_path / "model").write_bytes(b"GGUF\2" + data[5:])
    os.truncate(tmp_path / "model", 40 << 30)
    assert tilemul("list", "model", "--csv") == output
    os.truncate(tmp_path / "model", len(data) // 2)
    assert "cut short after its header" in tilemul("list", "model")


def test_every_type_has_the_name_that_gguf_gives_it(tilemul: Command, tmp_path: Path) -> None:
    write(tmp_path / "m.gguf", {f"w{kind.value}": (kind, (2, 256)) for kind in Type})
    output = tilemul("list", "m.gguf")
    for kind in Type:
        assert f"-{kind.name.lower()}-" in output or f"-type{kind.value}-" in output
        assert kind > Type.MXFP4 or f"-type{kind.value}-" not in output


@pytest.mark.parametrize(
    ("tensors", "settings"),
    [
        ({"output.weight": (Type.F16, (1000, 256))}, {}),
        ({}, {"split.count": 2}),
        ({}, {"bert.attention.causal": 0}),
    ],
)
def test_embeddings_that_are_not_the_output_are_left_out(
    tilemul: Command, tmp_path: Path, tensors: Tensors, settings: dict[str, int]
) -> None:
    write(tmp_path / "m.gguf", MODEL | tensors, settings)
    output = tilemul("list", "m.gguf")
    assert "q8_0" not in output
    assert "not multiplied: token_embd" in output
    assert ("output-f16-1x1000x256" in output) == bool(tensors)


def test_faults_are_named(tilemul: Command, tmp_path: Path) -> None:
    path = tmp_path / "m.gguf"
    data = write(path, MODEL)

    def patched(after: bytes, skip: int, form: str, value: int) -> bytes:
        at = data.index(after) + len(after) + skip
        return data[:at] + struct.pack(form, value) + data[at + struct.calcsize(form) :]

    for content, cause in [
        (write(path, MODEL, big=True), "is big-endian"),
        (write(path, {"norm": (Type.F32, (8,))}), "none of the GGUF file's 1 tensors"),
        (b"version https://git-lfs.github.com/spec/v1\n", "not a GGUF file"),
        (data[:4], "cut short or corrupt: the header"),
        (data[:500], "(tokenizer.ggml.tokens) goes beyond its 500 bytes"),
        (data[: data.index(b"blk.1.attn_q") + 25], "(blk.1.attn_q.weight) goes beyond"),
        (patched(b"GGUF", 0, "<I", 1), "version 1, and not 2 or 3"),
        (patched(b"GGUF", 4, "<Q", 2**63), f"claims {2**63} tensors"),
        (patched(b"GGUF", 12, "<Q", 2**40), f"claims {2**40} settings"),
        (patched(b"ggml.scores", 0, "<I", 13), "unknown type 13"),
        (patched(b"ggml.scores", 8, "<Q", 2**62), "(tokenizer.ggml.scores) goes beyond"),
        (patched(b"attn_q.weight", 0, "<I", 9), "has 9 axes"),
        (patched(b"attn_q.weight", 4, "<Q", 300), "a multiple of 256, but it is 300"),
        (patched(b"attn_q.weight", 12, "<Q", 2**62), "overflows"),
        (patched(b"attn_q.weight", 12, "<Q", 2**63), "has an extent of"),
    ]:
        path.write_bytes(content)
        assert cause in tilemul("list", "m.gguf", status=2)


def test_a_title_does_not_make_a_text_a_model(tilemul: Command, tmp_path: Path) -> None:
    (tmp_path / "t.csv").write_text("GGUF shapes\nM,N,K,dtype\n1,2,256,Q5_K\n")
    assert "q5_k-1x2x256" in tilemul("list", "t.csv")


def test_a_model_is_run_saved_resumed_and_reported(tilemul: Command, tmp_path: Path) -> None:
    write(tmp_path / "m.gguf", MODEL)
    run = (
        "bench",
        "m.gguf",
        "--filter",
        "-1x",
        "--rounds",
        1,
        "--quantize-a",
        "auto",
        "--out",
        "r",
    )
    assert "6 of 6 cases correct" in tilemul(*run)
    assert tilemul(*run, "--resume").count("saved earlier") == 6
    with (tmp_path / "r/results.csv").open() as file:
        rows = [(r["dtype"], r["layout"], r["quantize_a"], r["cold"]) for r in csv.DictReader(file)]
    assert rows == [
        ("q8_0", "gguf", "auto", "1"),
        ("q4_k", "gguf", "auto", "0"),
        ("q6_k", "gguf", "auto", "0"),
        ("f32", "", "none", "0"),
        ("mxfp4", "gguf", "auto", "0"),
        ("bf16", "", "auto", "0"),
    ]
    tilemul("report", "r")
    assert "Q6_K" in (tmp_path / "r/report.html").read_text()
    assert "attn_v-q6_k-1x64x256" in tilemul("compare", "r", "r", "--all")


def test_a_kernel_that_decodes_with_gguf_passes_the_check(tilemul: Command, tmp_path: Path) -> None:
    kinds = ["q8_0", "q5_1", "q3_k", "iq4_xs"]
    (tmp_path / "t.csv").write_text("dtype,M,N,K\n" + "".join(f"{k},3,5,512\n" for k in kinds))
    (tmp_path / "mine.py").write_text(KERNEL)
    output = tilemul("bench", "t.csv", "--peers", "mine.py", "--rounds", 1)
    assert "against mine: faster in" in output
    assert "of 4 cases\n" in output
