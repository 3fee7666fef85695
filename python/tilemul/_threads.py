"""How many threads a call uses, and whose they are."""

import ctypes
import operator
import os
from pathlib import Path

from tilemul import _core

_MOST_THREADS = 2**31 - 1
_forked = False
_torch_functions = (0, 0)  # the addresses of its parallel_for and its get_num_threads


def set_num_threads(n: int) -> None:
    """Sets the most threads that one call uses. 0 restores the default.

    Calls on PyTorch tensors use `torch.get_num_threads()`, and no more than a count that is set.
    """
    count = operator.index(n)
    if not 0 <= count <= _MOST_THREADS:
        raise ValueError(f"n is {count}, but must be a count of threads, or 0 for the default")
    _core.set_num_threads(count)


def get_num_threads() -> int:
    """The most threads that one call on arrays uses."""
    return _core.get_num_threads()


def borrow_torch_threads(torch_folder: Path) -> None:
    """Runs calls on tensors on PyTorch's threads, which would otherwise spin against ours."""
    global _torch_functions
    for path in torch_folder.glob("lib/libtorch_cpu.*"):
        try:
            library = ctypes.CDLL(str(path), mode=os.RTLD_NOLOAD)
            _torch_functions = (
                ctypes.cast(library.torch_parallel_for, ctypes.c_void_p).value or 0,
                ctypes.cast(library.torch_get_num_threads, ctypes.c_void_p).value or 0,
            )
        except (OSError, AttributeError):  # a build that lacks them gets our own pool
            continue
    _tell_the_extension()


def _tell_the_extension() -> None:
    # After a fork, OpenMP would wait for threads that the child does not have.
    parallel_for, get_count = _torch_functions
    _core.borrow_torch_threads(0 if _forked else parallel_for, get_count)


def _after_fork() -> None:
    global _forked
    _forked = True
    _tell_the_extension()


os.register_at_fork(after_in_child=_after_fork)
