"""What calls leave behind in the process, and what the package leans on."""

import ast
import graphlib
import sys
from pathlib import Path

import pytest
from reference import run_python

PACKAGE = Path(__file__).parents[2] / "python" / "tilemul"

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it is about Linux")


@on_linux
def test_long_prompts_leave_16_megabytes_a_thread():
    code = """
        import pathlib, re, threading, numpy, tilemul
        def resident():
            status = pathlib.Path("/proc/self/status").read_text()
            return int(re.search(r"VmRSS:\\s*(\\d+)", status)[1]) >> 10
        tilemul.set_num_threads(2)
        a = numpy.ones((16384, 4096), "f2")
        w = tilemul.mxfp4.quantize(a[:32])
        before, start, sums = resident(), threading.Barrier(8), []
        def call():
            start.wait()
            sums.extend(numpy.unique(tilemul.matmul(a, w, trans_b=True)))
        threads = [threading.Thread(target=call) for _ in range(8)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        assert sums == [4096] * 8
        print(resident() - before)
    """
    assert int(run_python(code)) <= 16 * 9


@on_linux
def test_a_small_signal_stack_is_accepted_after_f32_products():
    """Once it has granted AMX's tiles, Linux refuses one."""
    code = """
        import ctypes, numpy, tilemul
        a = numpy.ones((256, 256), "f4")
        tilemul.matmul(a, tilemul.pack(a))
        memory = ctypes.create_string_buffer(8192)
        stack = (ctypes.c_size_t * 3)(ctypes.addressof(memory), 0, len(memory))
        print(ctypes.CDLL(None).sigaltstack(stack, None))
    """
    assert run_python(code) == "0"


def test_calls_survive_the_renaming_of_pytorchs_private_names():
    code = """
        import numpy, torch
        class Without:
            def __init__(self, module): self.module = module
            def __getattr__(self, name):
                if name.startswith("_"): raise AttributeError(name)
                return getattr(self.module, name)
        # PyTorch itself needs them, so they are hidden only while tilemul looks.
        whole, torch._C = torch._C, Without(torch._C)
        import tilemul
        from tilemul._torch import shortcuts
        torch._C = whole
        shortcuts.forward_ad = Without(shortcuts.forward_ad)
        assert not shortcuts.SEES_TRACERS and shortcuts.may_have_tangents()

        x = torch.ones(2, 32)
        layer = tilemul.torch.Linear(32, 3, bias=False, weights="mxfp4")
        assert torch.equal(layer(x), x @ layer.weight.T)
        assert tilemul.matmul(x, x.T, bias=1, out=torch.empty(2, 2)).unique() == 33
        assert tilemul.matmul(x, x.numpy(), trans_b=True).unique() == 32
        print(torch.vmap(layer)(x).shape)
    """
    assert run_python(code) == "torch.Size([2, 3])"


def test_the_modules_form_no_cycle():
    """Imports inside functions count too."""
    files = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in PACKAGE.rglob("*.py")
    }

    def imports_of(name):
        for node in ast.walk(ast.parse(files[name].read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("tilemul"):
                for target in (f"{node.module}.{alias.name}" for alias in node.names):
                    is_module = target in files or target == "tilemul._core"
                    yield target if is_module else node.module
                # A module of another package brings in that package's __init__.
                package = ".".join(node.module.split(".")[:2])
                if package != "tilemul" and not name.startswith(package):
                    yield package

    order = list(graphlib.TopologicalSorter({x: set(imports_of(x)) for x in files}).static_order())
    assert order.index("tilemul._compute") < order.index("tilemul.torch._layers")
