import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference import assert_same_bits, normal, run_python

import tilemul


@pytest.fixture(autouse=True)
def default_threads():
    yield
    tilemul.set_num_threads(0)


def test_the_count_is_obeyed_and_changes_no_bits():
    a, b = normal((200, 300)), normal((300, 400))
    results = []
    for count in (1, 3):
        tilemul.set_num_threads(count)
        assert tilemul.get_num_threads() == count
        assert f"threads   {count}" in tilemul.explain(a, b)
        results.append(tilemul.matmul(a, b))
    assert_same_bits(*results)
    with pytest.raises(ValueError, match="-1"):
        tilemul.set_num_threads(-1)


def test_many_callers_share_packed_weights():
    weights = tilemul.pack(normal((300, 400)))
    rows = normal((64, 300))
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda row: tilemul.matmul(row, weights), rows))
    assert_same_bits(np.stack(alone), tilemul.matmul(rows, weights))


def test_the_gil_is_released():
    """With no forced switches, the other thread can run only while a call has let go."""
    a = normal((300, 300))
    out = np.empty_like(a)
    go, seen = threading.Event(), []
    other = threading.Thread(target=lambda: (go.wait(), seen.append(True)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        calls = 0
        while not seen and calls < 2000:
            tilemul.matmul(a, a, out=out)
            calls += 1
        assert seen
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.skipif(sys.platform != "linux", reason="counts the threads in /proc")
def test_tensors_use_pytorchs_threads_and_a_forked_child_its_own():
    code = """
        import os, signal, torch, tilemul
        def threads(): return len(os.listdir("/proc/self/task"))
        tilemul.set_num_threads(8)
        torch.set_num_threads(3)
        a = torch.ones(512, 512)
        (a @ a).exp()
        before = threads()
        assert tilemul.matmul(a, a).unique().tolist() == [512]
        assert threads() == before
        assert "threads   3" in tilemul.explain(a, a)
        if os.fork() == 0:
            signal.alarm(120)
            torch.set_num_threads(1)  # as DataLoader's workers do
            before = threads()
            alone = (tilemul.matmul(a, a).numpy() == 512).all() and threads() == before
            torch.set_num_threads(2)
            before = threads()
            shared = (tilemul.matmul(a, a).numpy() == 512).all() and threads() == before + 1
            os._exit(0 if alone and shared else 1)
        print(os.wait()[1])
    """
    assert run_python(code) == "0"


def environment(**variables):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "TILEMUL_NUM"))}
    return kept | variables


@pytest.mark.skipif(sys.platform != "linux", reason="reads the threads' masks")
def test_openmp_pinning_the_main_thread_costs_no_cpus():
    code = """
        import os
        given = os.sched_getaffinity(0)
        import numpy, torch, tilemul
        a = torch.ones(1024, 1024)
        a @ a
        print(len(given) == 1 or os.sched_getaffinity(0) < given)
        print(f"threads   {torch.get_num_threads()}," in tilemul.explain(a, a))
        before = set(os.listdir("/proc/self/task"))
        tilemul.matmul(a.numpy(), a.numpy())
        workers = set(os.listdir("/proc/self/task")) - before
        print(all(os.sched_getaffinity(int(worker)) == given for worker in workers))
        print(tilemul.get_num_threads())
    """
    unpinned = run_python("import tilemul; print(tilemul.get_num_threads())", env=environment())
    found = run_python(code, env=environment(OMP_PROC_BIND="true"))
    assert found.split() == ["True", "True", "True", unpinned]


def test_omp_num_threads_is_the_default_and_tensors_follow_pytorch():
    code = """
        import re, torch, tilemul
        a = torch.ones(512, 512)
        def show(x): print(re.search(r"threads +(\\d+)", tilemul.explain(x, x))[1])
        show(a.numpy()), show(a)
        torch.set_num_threads(3)
        show(a.numpy()), show(a)
        tilemul.set_num_threads(2)
        show(a)
        tilemul.set_num_threads(0)
        show(a)
    """
    assert run_python(code, env=environment(OMP_NUM_THREADS="1")).split() == list("111323")
    own = environment(OMP_NUM_THREADS="1", TILEMUL_NUM_THREADS="2")
    assert run_python(code, env=own).split() == list("212222")


@pytest.mark.parametrize("size", [4, 300])
def test_the_interpreter_exits_while_daemon_threads_multiply(size):
    code = f"""
        import threading, numpy, tilemul
        a, started = numpy.ones(({size}, {size}), "f4"), threading.Semaphore(0)
        def loop():
            while True:
                tilemul.matmul(a, tilemul.pack(a), bias=1)
                started.release()
        for _ in range(3):
            threading.Thread(target=loop, daemon=True).start()
        for _ in range(20):
            started.acquire()
        print("done")
    """
    assert [run_python(code) for _ in range(10)] == ["done"] * 10


def test_a_bad_environment_is_named_at_the_first_call():
    code = """
        import tilemul
        try:
            tilemul.get_num_threads()
        except ValueError as error:
            print(error)
    """
    assert "TILEMUL_ISA" in run_python(code, env={**os.environ, "TILEMUL_ISA": "mmx"})
