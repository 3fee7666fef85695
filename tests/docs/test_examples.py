"""The manual's code blocks run, and print what their comments say."""

import os
import re
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest
from manual import PAGES, ROOT, blocks_of, code_of, pages_with

BUILD = Path(os.environ["TILEMUL_BUILD"])


def each_page_with(language):
    return pytest.mark.parametrize("page", pages_with(language), ids=lambda page: page.name)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """After `make install PREFIX=$HOME/.local`."""
    home = tmp_path_factory.mktemp("home")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", home / ".local"], check=True)
    return home


@pytest.fixture
def shell(home, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = [home / ".local/bin", Path(sys.executable).parent, os.environ["PATH"]]
    environment = {**os.environ, "HOME": str(home), "PATH": ":".join(map(str, path))}

    def run(script):
        command = ["bash", "-euo", "pipefail", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    return run


def assert_prints(code, output):
    assert output.splitlines() == re.findall(r"(?://|#) prints (.*)", code)


def build_and_run(shell, compiler, source, code):
    source.write_text(code)
    settings = code_of(ROOT / "docs/building.md", "sh")[0].splitlines()[0]
    flags = "-Wall -Werror $(pkg-config --cflags --libs tilemul)"
    assert_prints(code, shell(f"{settings}\n{compiler} {source} {flags}\n./a.out"))


@each_page_with("c")
def test_c(page, shell, tmp_path):
    for code in code_of(page, "c"):
        build_and_run(shell, "cc -std=c99 -pedantic", tmp_path / "example.c", code)


def test_cpp_snippets_continue_the_first_program(shell, tmp_path):
    program = code_of(ROOT / "docs/api.md", "cpp")[0]
    snippets = ""
    for block in (block for page in PAGES for block in blocks_of(page)):
        if block.language == "cpp" and block.code != program and block.excuse != "not run":
            snippets += f"if ({int(not block.excuse)}) {{\n{block.code}}}\n"
    whole = program.removesuffix("}\n") + snippets + "}\n"
    build_and_run(shell, "c++ -std=c++20 -Wno-unused", tmp_path / "example.cpp", whole)


@each_page_with("python")
def test_python(page, tmp_path):
    code = "".join(code_of(page, "python"))
    for model in re.findall(r'"([\w-]+/[\w-]+)"', code):
        try:
            huggingface_hub.hf_hub_download(model, "config.json")
        except OSError:
            pytest.skip("the Hub cannot be reached")
    assert_prints(
        code, subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    )


@each_page_with("sh")
def test_shell(page, shell):
    output = shell("".join(code_of(page, "sh")))
    assert output
    assert not re.search("WRONG|missing|failed|crashed", output)


@pytest.mark.parametrize("language", ["csv", "json"])
def test_shape_lists(language, shell, tmp_path):
    for code in code_of(ROOT / "docs/shape-lists.md", language):
        (tmp_path / "shapes").write_text(code)
        rows = shell("tilemul list shapes --csv").splitlines()[1:]
        assert len(rows) == max(1, len(re.findall('"(name|product)"', code)))


# Building the library again would take minutes, so this stops at the plan of the build.
@pytest.mark.parametrize("code", code_of(ROOT / "docs/building.md", "cmake"))
def test_cmake(code, shell, tmp_path):
    (tmp_path / "tilemul").symlink_to(ROOT)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(engine C CXX)\n"
        f"add_executable(engine examples/product.c)\n{code}"
    )
    options = "-DCMAKE_PREFIX_PATH=$HOME/.local -DTILEMUL_CUDA=OFF -DTILEMUL_HIP=OFF"
    plan = shell(f"cmake -B build -G Ninja {options} && ninja -C build -t commands")
    assert re.search(r"-o engine .*libtilemul\.(so|a)", plan)
    assert not re.search("tilemul/(bench|integrations|tests)/", plan)
    assert "BUILD_SHARED_LIBS" not in (tmp_path / "build/CMakeCache.txt").read_text()


def test_no_block_is_in_a_language_that_nothing_runs():
    languages = {x.language for page in PAGES for x in blocks_of(page) if not x.excuse}
    # tests/webgpu/test_browser.py runs the last.
    assert languages == {"c", "cmake", "cpp", "csv", "json", "python", "sh", "js"}
