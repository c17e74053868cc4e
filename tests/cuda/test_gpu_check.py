"""The command for a real GPU must not rot while nobody has one. Here it must run, and find the numbers wrong."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.nullgpu
ROOT = Path(__file__).parents[2]


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True)


def test_the_gpu_tests_get_as_far_as_comparing_numbers():
    code = (
        "import time, benchmarks.gpu as g; g.quoted = lambda t, _: t; print(g.gpu_tests(time.monotonic() + 900).text)"
    )
    output = python("-c", code).stdout
    errors = set(re.findall(r"^E +(\w+(?:Error|Exception))", output, re.M))
    assert errors == {"AssertionError"} and re.search(r"^\d\d+ failed", output, re.M), output


def test_a_check_that_runs_out_of_time_still_writes_its_file(tmp_path):
    done = python("-m", "benchmarks.gpu", "--minutes", 0, "--output", tmp_path / "gpu.md")
    text = (tmp_path / "gpu.md").read_text()
    assert done.returncode == 1 and text.count("FAILED") == 6 and "Not measured: cora-gcn" in text


def test_the_speed_benchmark_runs_with_its_peers_on_a_gpu(real_data, monkeypatch, counted):
    monkeypatch.setenv("GNNBENCH_DATA", str(real_data))
    done = python("-m", "benchmarks.speed", "one-cora", "--device", "cuda", "--peers", "plain")
    assert done.returncode == 0 and "× plain" in done.stdout, done.stderr
    assert counted().captures > 0


def test_the_counts_meet_their_targets(real_data, monkeypatch):
    monkeypatch.setenv("GNNBENCH_DATA", str(real_data))
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.speed import counts

    enzymes = counts.device_counts("enzymes", "gin")
    assert enzymes["runs a pack"] >= 8 and enzymes["kernels a step"] <= 220 and enzymes["captures a pack"] <= 12
    assert counts.device_counts("cora-link", "gcn")["runs a pack"] >= 8
