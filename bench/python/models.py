"""Races whole models, converted and stock. Each has its own process, and they take turns.

A model is a name on the Hub, a folder, or one of the small mixtures of experts that are made here
with random weights: small-qwen3-moe and small-mixtral.

Usage: python models.py [--rounds N] [--chunks N] [--only TEXT ...] [MODEL ...]
"""

import argparse
import gc
import math
import multiprocessing
import pydoc_data.topics
import statistics
import tempfile
import time
import warnings
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from rounds import cache_argument, median_with_interval, megabytes

import tilemul.torch
from tilemul.torch._layer import Layer

PROMPT_TOKENS = 128
NEW_TOKENS = 32
CHUNK_TOKENS = 512  # for perplexity

_SHARED = {"vocab_size": 8192, "num_attention_heads": 8, "num_key_value_heads": 2}
MADE: dict[str, tuple[str, dict[str, int]]] = {
    "small-qwen3-moe": ("qwen3_moe", {
        "hidden_size": 1024, "head_dim": 128, "num_hidden_layers": 4, "num_experts": 32,
        "num_experts_per_tok": 4, "moe_intermediate_size": 512, **_SHARED,
    }),
    "small-mixtral": ("mixtral", {
        "hidden_size": 768, "num_hidden_layers": 4, "num_local_experts": 8,
        "num_experts_per_tok": 2, "intermediate_size": 2560, **_SHARED,
    }),
}  # fmt: skip


class Contender(NamedTuple):
    dtype: str
    options: dict[str, Any] | None  # for convert; None is stock PyTorch

    def __str__(self) -> str:
        if self.options is None:
            return f"stock {self.dtype}"
        return ", ".join([f"tilemul {self.dtype}", *filter(None, [self.options.get("weights")])])


CONTENDERS = [
    Contender("float32", None),
    Contender("float32", {}),
    Contender("bfloat16", None),
    Contender("bfloat16", {}),
    *(
        Contender("bfloat16", {"weights": weights, "quantize_a": "auto"})
        for weights in ("q8_0", "q4_k", "q4_0", "mxfp4")
    ),
]


class Subject:
    """A model in the process of one contender."""

    def __init__(self, source: str, contender: Contender) -> None:
        transformers.logging.disable_progress_bar()
        dtype = getattr(torch, contender.dtype)
        config = transformers.AutoConfig.from_pretrained(source)
        self.is_speech = config.model_type == "whisper"
        factory: Any = (
            transformers.WhisperModel
            if self.is_speech
            else transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
        )
        self.source = source
        self.baseline = megabytes("VmRSS")
        self.model = factory.from_pretrained(source, dtype=dtype)
        torch.manual_seed(0)
        if self.is_speech:
            self.model = self.model.get_encoder()
            frames = 2 * config.max_source_positions
            self.input = torch.randn(1, config.num_mel_bins, frames).to(dtype)
        else:
            self.input = torch.randint(config.vocab_size, (1, PROMPT_TOKENS))
        if contender.options is not None:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tilemul.torch.convert(self.model, **contender.options)
        gc.collect()

    def seconds(self) -> list[float]:
        """For each phase."""
        if self.is_speech:
            start = time.perf_counter()
            self.model(self.input)
            return [time.perf_counter() - start]
        cache = cache_argument(self.model)
        start = time.perf_counter()
        output = self.model(self.input, logits_to_keep=1)
        middle = time.perf_counter()
        for _ in range(NEW_TOKENS):
            output = self.model(output.logits.argmax(-1), **{cache: getattr(output, cache)})
        return [middle - start, time.perf_counter() - middle]

    def memory(self) -> float:
        return megabytes("VmRSS") - self.baseline

    def outputs(self) -> Any:
        return self.model(self.input)[0][0].float().numpy()

    def perplexity(self, chunks: int) -> float:
        """On Python's language reference, which every installation has."""
        text = "\n".join(text for _, text in sorted(pydoc_data.topics.topics.items()))
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(self.source)
        ids = tokenizer(" ".join(text.split()), return_tensors="pt", verbose=False).input_ids[0]
        losses = [
            float(self.model(chunk[None], labels=chunk[None]).loss)
            for chunk in ids.split(CHUNK_TOKENS)[:chunks]
        ]
        return math.exp(statistics.mean(losses))

    def share_converted(self) -> float:
        """Of the parameters, embeddings aside."""
        counts = [0, 0]
        for module in self.model.modules():
            if not isinstance(module, torch.nn.Embedding):
                own = module.parameters(recurse=False)
                counts[isinstance(module, Layer)] += sum(x.numel() for x in own)
        return counts[True] / sum(counts)


def serve(source: str, contender: Contender, pipe: Connection) -> None:
    subject = Subject(source, contender)
    pipe.send(None)
    while request := pipe.recv():
        with torch.inference_mode():
            pipe.send(getattr(subject, request[0])(*request[1:]))


def ask(pipe: Connection, *request: Any) -> Any:
    pipe.send(request)
    return pipe.recv()


def speeds(own: list[list[float]], stock: list[list[float]]) -> list[str]:
    """Each phase's rate and speed-up, and then the speed-up of all together."""
    phases = [statistics.median(phase) for phase in zip(*own, strict=True)]
    if len(phases) == 1:
        cells = [f"{phases[0] * 1e3:.0f}"]
    else:
        cells = [f"{PROMPT_TOKENS / phases[0]:.0f}", f"{NEW_TOKENS / phases[1]:.1f}"]
    if own is stock:
        return [*cells, ""]
    turns = list(zip(stock, own, strict=True))
    if len(phases) > 1:
        for phase in (0, 1):
            cells[phase] += f" ({statistics.median(a[phase] / b[phase] for a, b in turns):.2f})"
    return [*cells, median_with_interval([sum(a) / sum(b) for a, b in turns])]


def race(name: str, source: str, contenders: list[Contender], rounds: int, chunks: int) -> None:
    context = multiprocessing.get_context("spawn")
    pipes = []
    for contender in contenders:
        near, far = context.Pipe()
        context.Process(target=serve, args=(source, contender, far), daemon=True).start()
        far.close()
        pipes.append(near)
    for pipe in pipes:
        pipe.recv()

    seconds: list[list[list[float]]] = [[] for _ in pipes]
    for number in range(-1, rounds):  # the first warms up
        for place in sorted(range(len(pipes)), reverse=number % 2 == 1):
            time.sleep(0.05)  # the threads of the last turn stop spinning
            phases = ask(pipes[place], "seconds")
            if number >= 0:
                seconds[place].append(phases)
    memory = [ask(pipe, "memory") for pipe in pipes]

    is_speech = len(seconds[0][0]) == 1
    if is_speech or name in MADE or not chunks:
        # A near tie in a router sends a token to other experts, so the median token is taken.
        outputs = [ask(pipe, "outputs") for pipe in pipes]
        sizes = np.linalg.norm(outputs[0], axis=-1)
        errors = [np.median(np.linalg.norm(x - outputs[0], axis=-1) / sizes) for x in outputs]
        measure, quality = "Error", [f"{error:.1%}" for error in errors]
    else:
        measure = "Perplexity"
        quality = [f"{ask(pipe, 'perplexity', chunks):.2f}" for pipe in pipes]

    rates = ["Time, ms"] if is_speech else ["Prompt, tokens/s", "Generation, tokens/s"]
    headings = [name, *rates, "Speed-up", measure, "Memory, MB"]
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for place, contender in enumerate(contenders):
        stock = seconds[contenders.index(Contender(contender.dtype, None))]
        cells = [str(contender), *speeds(seconds[place], stock), quality[place]]
        print(f"| {' | '.join(cells)} | {memory[place]:.0f} |")
    share = ask(pipes[-1], "share_converted")
    print(f"\n{share:.1%} of the weights are converted, embeddings aside.", flush=True)
    for pipe in pipes:
        pipe.send(None)


def write_model(name: str, folder: str) -> str:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(MADE[name][0], **MADE[name][1])
    factory: Any = transformers.AutoModelForCausalLM
    transformers.logging.disable_progress_bar()
    factory.from_config(config).bfloat16().save_pretrained(folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    published = [
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "openai-community/gpt2",
        "openai/whisper-tiny",
    ]
    parser.add_argument("models", nargs="*", default=[*published, *MADE])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--chunks", type=int, default=8, help="of text; 0 gives errors instead")
    parser.add_argument("--only", action="append", help="contenders whose names end so")
    arguments = parser.parse_args()
    chosen = [x for x in CONTENDERS if str(x).endswith(tuple(arguments.only or [""]))]
    stocks = [Contender(contender.dtype, None) for contender in chosen]
    contenders = [x for x in CONTENDERS if x in chosen or x in stocks]
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            source = write_model(name, folder) if name in MADE else name
            race(name, source, contenders, arguments.rounds, arguments.chunks)


if __name__ == "__main__":
    main()
