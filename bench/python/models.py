"""Races whole models, converted and stock. Each has its own process, and they take turns.

Usage: python models.py [--rounds N] [MODEL ...]
"""

import argparse
import gc
import multiprocessing
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from rounds import cache_argument, median_with_interval, megabytes

PROMPT_TOKENS = 128
NEW_TOKENS = 32


class Contender(NamedTuple):
    dtype: str
    options: dict[str, Any] | None  # for convert; None is stock PyTorch
    note: str = ""

    def __str__(self) -> str:
        if self.options is None:
            return f"stock {self.dtype}"
        return f"tilemul {self.dtype}{self.note}"


CONTENDERS = [
    Contender("float32", None),
    Contender("float32", {}),
    Contender("bfloat16", None),
    Contender("bfloat16", {}),
    Contender("bfloat16", {"pack": False}, ", `pack=False`"),
    Contender("bfloat16", {"weights": "mxfp4", "quantize_a": "int8"}, ", MXFP4 and int8"),
]


def load(name: str, contender: Contender) -> tuple[Any, Callable[[], list[float]], float]:
    """Returns the model, what times each of its phases, and the memory before loading."""
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    dtype = getattr(torch, contender.dtype)
    config = transformers.AutoConfig.from_pretrained(name)
    is_speech = config.model_type == "whisper"
    factory: Any = (
        transformers.WhisperModel
        if is_speech
        else transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
    )
    baseline = megabytes("VmRSS")
    model = factory.from_pretrained(name, dtype=dtype)
    torch.manual_seed(0)

    if is_speech:
        model = model.get_encoder()
        features = torch.randn(1, config.num_mel_bins, 2 * config.max_source_positions).to(dtype)

        def encode() -> list[float]:
            start = time.perf_counter()
            model(features)
            return [time.perf_counter() - start]

        return model, encode, baseline

    cache = cache_argument(model)
    ids = torch.randint(config.vocab_size, (1, PROMPT_TOKENS))

    def generate() -> list[float]:
        start = time.perf_counter()
        output = model(ids, logits_to_keep=1)
        middle = time.perf_counter()
        for _ in range(NEW_TOKENS):
            output = model(output.logits.argmax(-1), **{cache: getattr(output, cache)})
        return [middle - start, time.perf_counter() - middle]

    return model, generate, baseline


def serve(name: str, contender: Contender, pipe: Connection) -> None:
    import warnings

    import torch

    import tilemul.torch

    model, run, baseline = load(name, contender)
    if contender.options is not None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tilemul.torch.convert(model, **contender.options)
    gc.collect()
    while pipe.recv():
        with torch.inference_mode():
            seconds = run()
        pipe.send(seconds)
    pipe.send(megabytes("VmRSS") - baseline)


def race(name: str, rounds: int) -> None:
    context = multiprocessing.get_context("spawn")
    pipes = []
    for contender in CONTENDERS:
        near, far = context.Pipe()
        context.Process(target=serve, args=(name, contender, far), daemon=True).start()
        far.close()
        pipes.append(near)

    seconds: list[list[list[float]]] = [[] for _ in pipes]
    for number in range(-1, rounds):  # the first warms up
        for place in sorted(range(len(pipes)), reverse=number % 2 == 1):
            time.sleep(0.05)  # the threads of the last turn stop spinning
            pipes[place].send(True)
            phases = pipes[place].recv()
            if number >= 0:
                seconds[place].append(phases)
    for pipe in pipes:
        pipe.send(False)
    memory = [pipe.recv() for pipe in pipes]

    is_speech = len(seconds[0][0]) == 1
    heading = "Time, ms" if is_speech else "Prompt, tokens/s | Generation, tokens/s"
    print(f"\n| {name} | {heading} | Speed-up | Memory, MB |")
    print("|---" * (4 if is_speech else 5) + "|")
    for contender, own, resident in zip(CONTENDERS, seconds, memory, strict=True):
        stock = seconds[CONTENDERS.index(Contender(contender.dtype, None))]
        first, *rest = (statistics.median(phase) for phase in zip(*own, strict=True))
        rates = (
            f"{PROMPT_TOKENS / first:.0f} | {NEW_TOKENS / rest[0]:.1f}"
            if rest
            else f"{first * 1e3:.0f}"
        )
        ratios = [sum(a) / sum(b) for a, b in zip(stock, own, strict=True)]
        speed_up = "" if own is stock else median_with_interval(ratios)
        print(f"| {contender} | {rates} | {speed_up} | {resident:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai/whisper-tiny"]
    parser.add_argument("models", nargs="*", default=defaults)
    parser.add_argument("--rounds", type=int, default=11)
    arguments = parser.parse_args()
    for name in arguments.models:
        race(name, arguments.rounds)


if __name__ == "__main__":
    main()
