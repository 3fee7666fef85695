"""Writes GGUF models with random weights, which time as real ones do and need no download."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGMLQuantizationType as Type
from gguf.constants import GGML_QUANT_SIZES, TokenType
from gguf.gguf_writer import GGUFWriter
from gguf.quants import quantize
from numpy.typing import NDArray


@dataclass(frozen=True)
class Sizes:
    """With experts it is a gpt-oss, and otherwise a Llama."""

    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    experts: int = 0
    experts_used: int = 0
    is_tied: bool = False  # the token embeddings are the output layer too


# llama-quantize's mixes: the usual type, and that of the layers that get more bits.
MIXES = {
    "q4_k_m": (Type.Q4_K, Type.Q6_K),
    "q8_0": (Type.Q8_0, Type.Q8_0),
    "q4_0": (Type.Q4_0, Type.Q6_K),
    "mxfp4": (Type.MXFP4, Type.Q8_0),
    "bf16": (Type.BF16, Type.BF16),
    "f16": (Type.F16, Type.F16),
    "f32": (Type.F32, Type.F32),
}

# The gguf package cannot quantise to these. Random bytes under these f16 scales, by offset, have a
# mean of 0 and a deviation of about 1.
_SCALES_OF_RANDOM_BYTES = {Type.Q4_K: {0: 1 / 258, 2: 7.5 / 258}, Type.Q6_K: {208: 1 / 1366}}


def _blocks(rng: np.random.Generator, kind: Type, deviation: float) -> NDArray[np.uint8]:
    count = 4096
    weights, size = GGML_QUANT_SIZES[kind]
    if kind not in _SCALES_OF_RANDOM_BYTES:
        values = rng.normal(0, deviation, (count, max(weights, 32))).astype(np.float32)
        return np.ascontiguousarray(quantize(values, kind)).view(np.uint8)
    blocks = rng.integers(0, 256, (count, size), np.uint8)
    for offset, scale in _SCALES_OF_RANDOM_BYTES[kind].items():
        blocks[:, offset : offset + 2] = np.array([scale * deviation], np.float16).view(np.uint8)
    return blocks


def _describe(writer: Any, sizes: Sizes) -> None:
    writer.add_context_length(8192)
    writer.add_block_count(sizes.layers)
    writer.add_embedding_length(sizes.width)
    writer.add_feed_forward_length(sizes.hidden)
    writer.add_head_count(sizes.heads)
    writer.add_head_count_kv(sizes.kv_heads)
    writer.add_key_length(sizes.head_size)
    writer.add_value_length(sizes.head_size)
    writer.add_layer_norm_rms_eps(1e-5)
    if sizes.experts:
        writer.add_expert_count(sizes.experts)
        writer.add_expert_used_count(sizes.experts_used)
        writer.add_expert_feed_forward_length(sizes.hidden)
        writer.add_sliding_window(128)

    # Text is spelled in bytes.
    tokens = [("<unk>", TokenType.UNKNOWN), ("<s>", TokenType.CONTROL), ("</s>", TokenType.CONTROL)]
    tokens += [(f"<0x{byte:02X}>", TokenType.BYTE) for byte in range(256)]
    tokens += [(f"[{number}]", TokenType.NORMAL) for number in range(len(tokens), sizes.vocabulary)]
    writer.add_tokenizer_model("llama")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    writer.add_token_scores([0.0] * len(tokens))


def write_model(path: Path, sizes: Sizes, mix: str) -> None:
    rng = np.random.default_rng(0)
    usual, finer = MIXES[mix]
    writer = GGUFWriter(path, "gpt-oss" if sizes.experts else "llama")
    _describe(writer, sizes)

    def vector(name: str, value: float, *shape: int) -> None:
        writer.add_tensor(name, np.full(shape, value, np.float32))

    def matrix(name: str, kind: Type, *shape: int, gain: float = 1) -> None:
        """Drawing blocks from a few thousand is far quicker than quantising them all."""
        blocks = _blocks(rng, kind, gain * shape[-1] ** -0.5)
        per_row = shape[-1] // max(GGML_QUANT_SIZES[kind][0], 32)
        drawn = blocks[rng.integers(0, len(blocks), (*shape[:-1], per_row))]
        writer.add_tensor(f"{name}.weight", drawn.reshape(*shape[:-1], -1), raw_dtype=kind)

    def layer(name: str, kind: Type, *shape: int, gain: float = 1) -> None:
        matrix(name, kind, *shape, gain=gain)
        if sizes.experts:
            vector(f"{name}.bias", 0, *shape[:-1])

    width, hidden = sizes.width, sizes.hidden
    queries, keys = sizes.heads * sizes.head_size, sizes.kv_heads * sizes.head_size
    dense = finer if sizes.experts else usual
    matrix("token_embd", finer if sizes.is_tied else dense, sizes.vocabulary, width)
    # A tied layer would otherwise be certain that each token repeats.
    vector("output_norm.weight", 0.25 if sizes.is_tied else 1, width)
    if not sizes.is_tied:
        matrix("output", finer, sizes.vocabulary, width)
    # A block adds less than the token put in. Otherwise all tokens drift to the same few experts.
    faint = 0.5 * width**-0.5
    for number in range(sizes.layers):
        block = f"blk.{number}"
        sensitive = finer if mix == "q4_k_m" and number % 2 == 0 else dense
        vector(f"{block}.attn_norm.weight", 1, width)
        layer(f"{block}.attn_q", dense, queries, width)
        layer(f"{block}.attn_k", dense, keys, width)
        layer(f"{block}.attn_v", sensitive, keys, width)
        layer(f"{block}.attn_output", dense, width, queries, gain=faint)
        if sizes.experts:
            vector(f"{block}.attn_sinks.weight", 0, sizes.heads)
            vector(f"{block}.post_attention_norm.weight", 1, width)
            layer(f"{block}.ffn_gate_inp", Type.F32, sizes.experts, width)
            layer(f"{block}.ffn_gate_exps", usual, sizes.experts, hidden, width)
            layer(f"{block}.ffn_up_exps", usual, sizes.experts, hidden, width)
            layer(f"{block}.ffn_down_exps", usual, sizes.experts, width, hidden, gain=faint)
        else:
            vector(f"{block}.ffn_norm.weight", 1, width)
            layer(f"{block}.ffn_gate", usual, hidden, width)
            layer(f"{block}.ffn_up", usual, hidden, width)
            layer(f"{block}.ffn_down", sensitive, width, hidden, gain=faint)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
