"""A benchmark's version stands for its content. versions.lock has digests per version, and lines are only added."""

import os
from pathlib import Path

import pytest

from gnnbench.data.prepare import prepare
from gnnbench.digest import digest
from gnnbench.spec.catalog import is_suite, load_benchmark, read_yaml, shipped

LOCK = Path(__file__).with_name("versions.lock")
NAMES = [name for name, file in shipped().items() if not is_suite(read_yaml(file))]
# The files of these are not part of the test data.
ABSENT = (
    "mnist-superpixels",
    "roman-empire",
    "amazon-ratings",
    "questions",
    "squirrel-filtered",
    "ogbg-molhiv",
    "ogbn-arxiv",
)


def assert_locked(name, kind, found):
    key = f"{name} {load_benchmark(name).version} {kind} "
    locked = [line.removeprefix(key) for line in LOCK.read_text().splitlines() if line.startswith(key)]
    if not locked and os.environ.get("GNNBENCH_ADD_VERSIONS"):
        LOCK.write_text("".join(sorted([*LOCK.read_text().splitlines(keepends=True), f"{key}{found}\n"])))
        return
    assert locked, f"Add '{key}{found}' to {LOCK}, or run this test once with GNNBENCH_ADD_VERSIONS=1."
    assert locked == [found], f"The {kind} of {name} changed. Raise `version` in {shipped()[name]}."


@pytest.mark.parametrize("name", NAMES)
def test_a_changed_file_has_a_new_version(name):
    assert_locked(name, "file", digest(read_yaml(shipped()[name])))


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if name.startswith("mnist") else [])
        for name in NAMES
        if name not in ABSENT
    ],
)
def test_changed_data_or_folds_have_a_new_version(name, request):
    data = None if name.startswith("digits") else request.getfixturevalue("real_data")
    result = prepare(load_benchmark(name), data)
    assert_locked(name, "data", digest(result.data_digest, result.split_digests))


def test_the_manual_lists_every_benchmark():
    manual = (Path(__file__).parents[2] / "docs" / "benchmarks.md").read_text()
    assert [name for name in NAMES if f"`{name}`" not in manual] == []
