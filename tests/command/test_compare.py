"""`compare` on records whose times are made up, with a seeded model of a noisy machine."""

import json
import random
import re
import statistics
from pathlib import Path

import pytest

SAMPLE = Path(__file__).parent / "data/format-1"
SHARED = Path(__file__).parents[3] / "shared"
CASES, ROUNDS = 30, 24


@pytest.fixture
def write_run(tmp_path):
    template = min(SAMPLE.glob("cases/*")).read_text()

    def write(
        folder,
        *,
        slowdown=lambda case: 1,
        machine=1,
        noise=0.02,
        swing=0.5,
        probe=None,
        edit=lambda record: None,
    ):
        draw = random.Random(folder)
        (tmp_path / folder).mkdir()
        for case in range(CASES):
            record = json.loads(template)[0]
            record["workload"]["metadata"]["description"] = f"case-{case}"
            spec = record["run"]["spec"]
            luck = draw.lognormvariate(0, noise)  # lasts for the case, and no probe sees it
            speeds = [machine * draw.uniform(1 - swing, 1) for _ in range(ROUNDS - 1)] + [machine]
            times = [1e5 * slowdown(case) * luck * draw.uniform(1, 1.05) / s for s in speeds]
            seen = [probe(draw) for _ in speeds] if probe else speeds
            spec["sourceNative"]["metrics"] = {
                f"{series}_{round + 1:02}": value
                for series, values in (
                    ("latency_ns", times),
                    ("probe_flops", [1e11 * s for s in seen]),
                    ("probe_bytes_per_second", [2e10 * s for s in seen]),
                )
                for round, value in enumerate(values)
            }
            spec["timing"]["latencyNs"] = {
                "median": statistics.median(times),
                "minimum": min(times),
            }
            edit(record)
            (tmp_path / folder / f"{case:02}.json").write_text(json.dumps(record))
        return folder

    return write


def findings(output):
    return dict(re.findall(r"^case-(\d+) .* (\w+)$", output, re.MULTILINE))


@pytest.mark.parametrize(("machine", "noise"), [(1, 0.02), (0.6, 0.02), (1, 0.07)])
def test_a_fifth_more_is_flagged_and_a_rerun_is_not(tilemul, write_run, machine, noise):
    old = write_run("old", noise=noise)
    assert "no regression" in tilemul(
        "compare", old, write_run("same", machine=machine, noise=noise)
    )
    slow = write_run("slow", slowdown=lambda _: 1.2, machine=machine, noise=noise)
    assert "over 30 cases, SLOWER" in tilemul("compare", old, slow, status=1)
    assert "over 30 cases, faster" in tilemul("compare", slow, old)
    assert "no regression" in tilemul("compare", old, slow, "--threshold", 60)


@pytest.mark.parametrize("machine", [0.6, 1, 1.5])
@pytest.mark.parametrize("slowdown", [0.8, 1.2])
def test_no_change_contradicts_the_times_beside_it(tilemul, write_run, machine, slowdown):
    new = write_run("new", slowdown=lambda _: slowdown, machine=machine)
    is_slower = slowdown > max(machine, 1)
    output = tilemul("compare", write_run("old"), new, "--all", status=int(is_slower))
    pattern = r"^case-\d+ +bf16-4x96x64-nt +(\S+) us +(\S+) us +(\S+)% +(\S+)% +(\w+)$"
    rows = re.findall(pattern, output, re.MULTILINE)
    assert len(rows) == CASES
    for *figures, finding in rows:
        before, after, change, unexplained = map(float, figures)
        assert change == pytest.approx(100 * (after / before - 1), abs=2)
        assert min(change, 0) <= unexplained <= max(change, 0)
        assert finding in ("same", *(("SLOWER", "suspect") if change > 0 else ("faster",)))
    assert ("may hide a slowdown" in output) == (machine > 1)


def test_a_probe_that_is_noisier_than_its_case_is_not_used(tilemul, write_run):
    def run(folder, level, slowdown):
        def probe(draw):
            return level * draw.choice([1, 2])

        return write_run(folder, slowdown=lambda _: slowdown, swing=0.02, probe=probe)

    old = run("old", 1, 1)
    assert findings(tilemul("compare", old, run("same", 2, 1))) == {}
    assert "30 cases, SLOWER" in tilemul("compare", old, run("slow", 0.5, 1.2), status=1)


def test_one_slower_case_is_flagged_unless_the_others_scatter_as_much(tilemul, write_run):
    one = write_run("one", slowdown=lambda case: 1.2 if case == 7 else 1)
    assert findings(tilemul("compare", write_run("old"), one, status=1)) == {"7": "SLOWER"}
    assert len(findings(tilemul("compare", "old", one, "--all", status=1))) == CASES
    wild = write_run("wild", slowdown=lambda case: 1.2 ** (case % 3 - 1))
    assert set(findings(tilemul("compare", "old", wild)).values()) == {"suspect"}


def test_a_slower_instruction_set_does_not_pass_for_a_slower_machine(tilemul, write_run):
    def relabel(record):
        record["run"]["metadata"]["labels"]["probe_isa"] = "another"

    tilemul("compare", write_run("old"), write_run("new", machine=0.6, edit=relabel), status=1)


def test_a_wrong_result_is_a_regression_and_a_missing_case_is_named(tilemul, write_run, tmp_path):
    def spoil(record):
        if record["workload"]["metadata"]["description"] == "case-3":
            record["run"]["spec"]["status"] = "incorrect_numerical"

    old, new = write_run("old"), write_run("new", edit=spoil)
    (tmp_path / "new/09.json").unlink()
    output = tilemul("compare", old, new, status=1)
    assert findings(output) == {"3": "BROKEN"}
    assert "Only in old: 1 record\n  case-9 by tilemul" in output
    assert findings(tilemul("compare", new, old)) == {"3": "mended"}


def test_a_library_is_judged_only_if_its_version_changed(tilemul, write_run):
    def as_numpy(record):
        record["implementation"]["spec"]["callable"]["symbol"] = "numpy"

    def as_newer_numpy(record):
        as_numpy(record)
        record["run"]["spec"]["implementationDigest"] = "sha256:new"

    old = write_run("old", edit=as_numpy)
    assert "so that is noise" in tilemul(
        "compare", old, write_run("a", slowdown=lambda _: 2, edit=as_numpy)
    )
    tilemul("compare", old, write_run("b", slowdown=lambda _: 2, edit=as_newer_numpy), status=1)


FOREIGN = """\
apiVersion: kernelindex.dev/v1alpha1
kind: BenchmarkRun
metadata: {{name: theirs}}
spec:
  workloadDigest: sha256:1
  environmentDigest: sha256:{host}
  status: passed
  timing:
    primaryStatistic: mean
    latencyNs: {{mean: {time} us, confidence95: [{low} us, {high} us]}}
"""


def test_other_peoples_records(tilemul, tmp_path):
    for name, time, width, host in (("a", 10, 0.1, 1), ("b", 12, 0.1, 2), ("c", 12, 4, 1)):
        text = FOREIGN.format(time=time, low=time - width, high=time + width, host=host)
        (tmp_path / f"{name}.yaml").write_text(text)
    output = tilemul("compare", "a.yaml", "b.yaml", status=1)
    assert re.search(r"theirs +10.0 us +12.0 us +\+20.0% .* SLOWER", output)
    assert "the hardware or software differs" in output
    assert "suspect" in tilemul("compare", "a.yaml", "c.yaml")
    assert "no case in common" in tilemul("compare", "a.yaml", SAMPLE, status=2)
    (tmp_path / "d.yaml").write_text(FOREIGN.format(time="soon", low=1, high=2, host=1))
    assert "d.yaml: line 10: " in tilemul("compare", "a.yaml", "d.yaml", status=2)
    (tmp_path / "empty").mkdir()
    assert "has no KernelIndex record" in tilemul("compare", "empty", "a.yaml", status=2)


def test_another_protocol_and_other_hardware_are_named(tilemul, tmp_path):
    run = ("bench", "--shape", "2x3x4", "--rounds", 1, "--out")
    tilemul(*run, "old", "--threads", 1)
    tilemul(*run, "new", "--threads", 2, "--packed")
    (file,) = tmp_path.glob("new/cases/*")
    (record,) = json.loads(file.read_text())
    (before,) = json.loads(next(tmp_path.glob("old/cases/*")).read_text())
    record["run"]["spec"] |= {"timing": before["run"]["spec"]["timing"], "environmentDigest": "x"}
    record["environment"]["spec"]["hardware"]["product"] = "Abacus"
    file.write_text(json.dumps(record))
    output = tilemul("compare", "old", "new")
    assert re.search(
        r'the protocol differs: .* was "1 thread; .* is "2 threads; B prepared', output
    )
    assert re.search(r'the hardware differs: hardware.product was .*, and is "Abacus"', output)


@pytest.mark.skipif(not SHARED.exists(), reason="the shared workloads are absent")
def test_the_digests_of_published_records_reproduce(tilemul, tmp_path):
    record = SHARED / "workloads/matvec-record.txt"
    assert "digest" not in tilemul("compare", record, record)
    for word in ("cuda_events", "sm_90"):
        (tmp_path / "edited.txt").write_text(record.read_text().replace(word, "other"))
        assert "does not have the digest" in tilemul("compare", record, "edited.txt")
    examples = SHARED / "public/kernelindex"
    assert "1 record compared: no regression" in tilemul("compare", examples, examples)
