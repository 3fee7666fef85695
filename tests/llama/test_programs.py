"""conda-forge's llama.cpp under tilemul-run, on tiny models with random weights."""

import dataclasses
import json
import os
import re
import socket
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from random_models import Sizes, write_model

BIN = Path(os.environ["TILEMUL_TEST_LLAMA_CPP"], "bin")
if not BIN.exists():
    pytest.skip("micromamba has not installed llama.cpp", allow_module_level=True)

LAUNCHER = os.environ["TILEMUL_TEST_LAUNCHER"]
ENVIRONMENT = {**os.environ, "TILEMUL_GGML_CLAIM": "weights"}  # whatever this CPU is
DENSE = Sizes(2, 256, 512, 4, 2, 64, 300, is_tied=True)
SPARSE = dataclasses.replace(DENSE, is_tied=False, experts=4, experts_used=2)
TEXT = "Five boxing wizards jump quickly over 1,024 lazy dogs. " * 12


class Outcome(NamedTuple):
    log_probabilities: np.ndarray  # of every token of the vocabulary, at each place in the text
    said: list[str]  # by the plug-in


def read_log_probabilities(path):
    """After a header and the tokens, each row has a scale, an offset and 16-bit multiples.

    The printed perplexity would not do: llama.cpp exits without waiting for its logger.
    """
    context, vocabulary, chunks = np.fromfile(path, np.int32, 3, offset=8)
    row = np.dtype([("scale", "f4", 1), ("offset", "f4", 1), ("codes", "u2", vocabulary)])
    rows = np.fromfile(path, row, offset=20 + 4 * context * chunks)
    assert len(rows) == chunks * (context // 2 - 1)
    return rows["scale"] * rows["codes"] + rows["offset"]


@pytest.fixture
def perplexity(tmp_path):
    def run(mix, *options, before=(LAUNCHER,), **variables):
        model, text, saved = (tmp_path / name for name in ("model.gguf", "text", "saved"))
        write_model(model, SPARSE if mix == "mxfp4" else DENSE, mix)
        text.write_text(TEXT)
        words = ["-m", model, "-f", text, "--save-all-logits", saved, "-t", "2", *options]
        log = subprocess.run(
            [*before, BIN / "llama-perplexity", "-c", "128", "-b", "128", "--chunks", "2", *words],
            env={**ENVIRONMENT, **variables},
            capture_output=True,
            errors="replace",
            check=True,
        ).stderr
        return Outcome(read_log_probabilities(saved), re.findall("tilemul: (.*)", log))

    return run


def assert_close(ours, stock):
    """But for a few places, where a rounding may send a token to another expert."""
    errors = abs(ours.log_probabilities - stock.log_probabilities).max(axis=1)
    assert np.quantile(errors, 0.9) < 0.05 * stock.log_probabilities.std()


@pytest.mark.parametrize("mix", ["q4_k_m", "q4_0", "mxfp4", "bf16"])
def test_probabilities_are_stocks(perplexity, mix):
    ours = perplexity(mix)
    assert_close(ours, perplexity(mix, before=()))
    (line,) = ours.said
    assert re.match(r"took (99|100)% of the \d MiB of weights", line)


@pytest.mark.parametrize("mix", ["q8_0", "mxfp4"])
def test_every_way_of_loading_agrees(perplexity, mix):
    packed = perplexity(mix)
    assert_close(perplexity(mix, TILEMUL_GGML_PACK="never"), packed)
    # Parsing this option makes llama.cpp load backends.
    options = ("--override-tensor", "nothing=CPU")
    plugin = os.environ["TILEMUL_TEST_PLUGIN"]
    as_backend = perplexity(mix, *options, before=(), GGML_BACKEND_PATH=plugin)
    for other in (as_backend, perplexity(mix, "--no-mmap")):
        assert np.array_equal(other.log_probabilities, packed.log_probabilities)
        assert other.said == packed.said


def test_with_int8_the_batch_changes_nothing(perplexity):
    # ggml's flash attention adds in another order for few rows.
    few, many = (
        perplexity("q8_0", "-ub", rows, "-fa", "off", TILEMUL_GGML_QUANTIZE_A="int8")
        for rows in ("2", "16")
    )
    assert np.array_equal(few.log_probabilities, many.log_probabilities)


def test_it_says_when_it_takes_nothing(perplexity):
    assert perplexity("f32").said[0].startswith("took 0%")
    assert perplexity("q8_0", "--no-repack").said[0].startswith("was offered no weights")


def test_it_says_when_a_program_never_asks(tmp_path):
    done = subprocess.run(
        [LAUNCHER, BIN / "llama-gguf", tmp_path / "file", "w"], capture_output=True
    )
    assert done.stderr.endswith(b"no extra buffer type, so it ran as stock\n")


def test_products_in_ggmls_buffers_are_counted(perplexity):
    ours = perplexity("q8_0", "--no-repack", "-ub", "16", TILEMUL_GGML_CLAIM="products")
    assert_close(ours, perplexity("q8_0", before=()))
    # Each of the 16 batches has seven products in its first layer alone.
    assert int(re.match(r"computed (\d+) products", ours.said[-1])[1]) >= 7 * 16


def test_a_server_answers_concurrent_requests_as_it_does_single_ones(tmp_path):
    write_model(tmp_path / "model.gguf", dataclasses.replace(DENSE, is_tied=False), "q4_k_m")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path, body=None):
        data = body and json.dumps(body).encode()
        with opener.open(f"http://127.0.0.1:{port}/{path}", data, timeout=120) as response:
            return json.load(response)

    def complete(first):
        """The first token's best log-probability. Later ones would follow any near tie."""
        body = {"prompt": list(range(first, first + 9)), "n_predict": 8, "n_probs": 1}
        # The vocabulary's bytes would make no valid text.
        body |= {"grammar": 'root ::= ("[" [0-9]+ "]")+', "temperature": 0, "cache_prompt": False}
        return ask("completion", body)["completion_probabilities"][0]["top_logprobs"][0]["logprob"]

    words = ["-m", tmp_path / "model.gguf", "-t", "2", "-np", "4", "-c", "1024", "-v"]
    with open(tmp_path / "log", "w") as log:
        server = subprocess.Popen(
            [LAUNCHER, BIN / "llama-server", *words, "--host", "127.0.0.1", "--port", str(port)],
            env=ENVIRONMENT,
            stdout=log,
            stderr=log,
        )
    try:
        while server.poll() is None:
            try:
                ask("health")
                break
            except OSError:
                time.sleep(0.1)
        firsts = range(260, 284, 3)
        alone = [complete(first) for first in firsts]
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(complete, firsts)) == pytest.approx(alone, abs=0.05)
        assert max(alone) - min(alone) > 0.2
    finally:
        server.terminate()
    assert server.wait() == 0
    text = (tmp_path / "log").read_text(errors="replace")
    assert "tilemul: took 100%" in text
    assert "TILEMUL model buffer size" in text
    assert re.findall(r"graph splits = (\d+)", text)[-1] == "1"
