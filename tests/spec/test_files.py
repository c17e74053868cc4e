"""Suite files as people type them."""

import pytest

from gnnbench.errors import InputError
from gnnbench.planning.requests import expand
from gnnbench.spec.settings import Budget


def budget(text, folder):
    (folder / "suite.yaml").write_text(text)
    (request,) = expand([folder / "suite.yaml"], Budget())
    return request.budget


def test_numbers_are_numbers_and_quoted_ones_text(tmp_path):
    found = budget("benchmarks: cora\nset: {a: 1e-3, b: '1e-3', c: [-2.5E4, 7]}", tmp_path)
    assert found.set == {"a": (0.001,), "b": ("1e-3",), "c": (-25000.0, 7)}


def test_a_merged_key_may_be_overridden_and_set_may_be_empty(tmp_path):
    assert budget("benchmarks: [{<<: {benchmark: cora, trials: 1}, trials: 2}]\nset:", tmp_path).trials == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trials: 1\ntrials: 2", "'trials' is given twice .*line 3"),
        ("trials: yes", "trials: should be a number"),
        ("models: []", "name at least one"),
        ("set: {gcn: {hidden: 8}}", "'gcn.KEY: VALUE'"),
    ],
)
def test_a_slip_is_named(line, message, tmp_path):
    with pytest.raises(InputError, match=message):
        budget(f"benchmarks: [cora]\n{line}", tmp_path)
