"""tilemul-run stands in front of a program without changing how it starts or ends."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

LAUNCHER = Path(os.environ["TILEMUL_TEST_LAUNCHER"])
FOLDER = Path(os.environ["TILEMUL_TEST_PLUGIN"]).parent.resolve()


def launch(*words, launcher=LAUNCHER, **options):
    return subprocess.run([launcher, *words], capture_output=True, text=True, **options)


def test_arguments_input_and_status_pass_through():
    words = ["two words", "", "$HOME", "*", "--help", "a\\nb"]
    done = launch("sh", "-c", 'printf "%s|" "$@"; cat; exit 7', "sh", *words, input="typed")
    assert (done.returncode, done.stdout) == (7, "|".join([*words, "typed"]))


def test_signals_reach_the_program():
    with subprocess.Popen(
        [LAUNCHER, "sh", "-c", "echo $$; exec cat"], stdin=-1, stdout=-1
    ) as shell:
        assert int(shell.stdout.readline()) == shell.pid
        shell.terminate()
        assert shell.wait() == -signal.SIGTERM


def test_a_program_without_shared_ggml_gets_one_line():
    (line,) = launch("true").stderr.splitlines()
    assert "true does not link libggml-base, so it runs as stock" in line


def test_the_users_own_libraries_stay():
    variables = {**os.environ, "LD_PRELOAD": "libm.so.6", "LD_LIBRARY_PATH": "/own"}
    done = launch("printenv", "LD_PRELOAD", "LD_LIBRARY_PATH", env=variables)
    assert [line.split(":")[-1] for line in done.stdout.splitlines()] == ["libm.so.6", "/own"]


def test_it_works_through_a_link_to_a_folder_with_a_space(tmp_path):
    tree = tmp_path / "my tools"
    libraries = shutil.copytree(FOLDER, tree / FOLDER.relative_to(LAUNCHER.resolve().parents[1]))
    (tree / "bin").mkdir()
    (tmp_path / "link").symlink_to(shutil.copy(LAUNCHER, tree / "bin"))
    maps = launch("cat", "/proc/self/maps", launcher=tmp_path / "link").stdout
    assert f"{libraries}/libtilemul-preload.so" in maps


def test_mistakes():
    assert launch().returncode == 2
    assert "Usage" in launch("--help", check=True).stdout
    done = launch("no-such-program")
    assert (done.returncode, done.stderr) == (
        127,
        "tilemul-run: no-such-program: command not found\n",
    )
