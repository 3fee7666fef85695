"""Times llama-bench with and without tilemul-run, in interleaved rounds. `make race-llama` runs it.

The models have three layers of their real size, and as much of the vocabulary as keeps the output
layer's share of the weights. All are far larger than a cache.
A prompt skips most of the last layer.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from random_models import Sizes, write_model
from rounds import median_with_interval

LLAMA_3_8B = Sizes(3, 4096, 14336, 32, 8, 128, 128256 * 3 // 32)
GPT_OSS_20B = Sizes(3, 2880, 2880, 64, 8, 64, 201088 * 3 // 24, experts=32, experts_used=4)
MODELS = {
    "q4_k_m": LLAMA_3_8B,
    "q8_0": LLAMA_3_8B,
    "q4_0": LLAMA_3_8B,
    "mxfp4": GPT_OSS_20B,
    "bf16": LLAMA_3_8B,
    "f16": LLAMA_3_8B,
}


class Run(NamedTuple):
    rates: list[float]  # tokens a second, for each of llama-bench's tests
    peak_megabytes: float


def run(command: list[str]) -> Run:
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        said = log.read()
    if status != 0 or ("tilemul-run" in command[0] and "tilemul: took" not in said):
        sys.exit(f"{said}race.py: this failed, or ran as stock: {' '.join(command)}")
    return Run([test["avg_ts"] for test in json.loads(output)], usage.ru_maxrss * 1024 / 1e6)


def race(name: str, launcher: str, command: list[str], tests: list[str], rounds: int) -> None:
    stock: list[Run] = []
    ours: list[Run] = []
    turns = [(stock, command), (ours, [launcher, *command])]
    for _ in range(rounds):
        for runs, words in turns:
            runs.append(run(words))
        turns.reverse()
    peaks = [max(each.peak_megabytes for each in runs) for runs in (stock, ours)]
    for i, test in enumerate(tests):
        rates = [statistics.median(each.rates[i] for each in runs) for runs in (stock, ours)]
        ratios = [mine.rates[i] / its.rates[i] for its, mine in zip(stock, ours, strict=True)]
        print(
            f"| {name} | {test} | {rates[0]:.1f} | {rates[1]:.1f} | {median_with_interval(ratios)}"
            f" | {peaks[0]:.0f} | {peaks[1]:.0f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("launcher", help="the path of tilemul-run")
    parser.add_argument("llama_bench", help="the path of llama-bench")
    parser.add_argument(
        "--model",
        action="append",
        help=f"one of {', '.join(MODELS)}, or a .gguf file; may be repeated (default: all six)",
    )
    parser.add_argument("--prompt", type=int, action="append", help="tokens (default: 256)")
    parser.add_argument("--generate", type=int, default=64, help="tokens, or 0 (default: 64)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    for name in arguments.model or ():
        if name not in MODELS and not Path(name).is_file():
            parser.error(f"--model: '{name}' is no file, and none of {', '.join(MODELS)}")

    prompts = arguments.prompt or [256]
    tests = [f"Prompt of {tokens}" for tokens in prompts if tokens]
    tests += ["Generation"] * bool(arguments.generate)
    options = ["-p", ",".join(map(str, prompts)), "-n", str(arguments.generate)]
    options += ["-t", str(arguments.threads), "-r", "1", "-o", "json"]
    print("| Model | Work | Stock, tokens/s | tilemul | Speed-up | Stock's peak, MB | tilemul's |")
    print("|---|---|---|---|---|---|---|")
    for name in arguments.model or MODELS:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.gguf") if name in MODELS else Path(name)
            if name in MODELS:
                # A child's peak memory starts from its parent's, so this process must stay small.
                with ProcessPoolExecutor(1) as other:
                    other.submit(write_model, path, MODELS[name], name).result()
                os.sync()
            command = [arguments.llama_bench, "-m", str(path), *options]
            race(Path(name).name, arguments.launcher, command, tests, arguments.rounds)


if __name__ == "__main__":
    main()
