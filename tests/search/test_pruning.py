"""Pruned searches, through the public interface."""

import json
import shutil
from contextlib import closing

import mirrored
import numpy as np
import pandas as pd
import pytest
import trials

import gnnbench
from gnnbench.mirror.address import resolve
from gnnbench.mirror.sync import Mirror
from gnnbench.report.formats import render
from gnnbench.scheduling import coordinator, states
from gnnbench.search.halving import Halving
from gnnbench.store import ledger

SETTINGS = {"mlflow": False, "workers": 1, "models": "gcn", "trials": 8, "wave": 8, "seeds": 1, "epochs": 60}
MODELS = """
import torch
from torch_geometric.nn import GCNConv

class Plain(torch.nn.Module):
    def __init__(self, in_channels, out_channels, dropout=0.3):
        super().__init__()
        self.conv, self.out, self.dropout = GCNConv(in_channels, 8), torch.nn.Linear(8, out_channels), dropout

    def forward(self, x, edge_index):
        return self.out(torch.nn.functional.dropout(self.conv(x, edge_index).relu(), self.dropout, self.training))

class Annealed(Plain):
    steps = 0

    def forward(self, x, edge_index):
        self.steps += self.training
        return super().forward(x, edge_index) * (1 + self.steps / 20)
"""


def run(benchmark, out, **settings):
    return gnnbench.run(benchmark, out=out, **SETTINGS | settings)


def numbers(folder):
    """Every number of every run but its time, with the bytes of its curves."""
    with ledger.read(folder) as book:
        runs = book.runs().drop(columns="seconds")
        return runs.assign(curves=[book.curves(key).tobytes() for key in runs["key"]])


def assert_same_numbers(folder, other):
    pd.testing.assert_frame_equal(numbers(folder), numbers(other), check_exact=True)


@pytest.fixture(scope="module")
def rings(tmp_path_factory):
    return trials.rings(tmp_path_factory.mktemp("rings"))


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    (file := tmp_path_factory.mktemp("own") / "own.py").write_text(MODELS)
    return lambda name: {"model": f"{file}:{name}", "space": {"dropout": {"low": 0.1, "high": 0.5}}}


@pytest.fixture(scope="module")
def packed(rings, own, tmp_path_factory):
    """The settings of a search in packs, and the folder that it leaves."""
    settings, out = {"models": ["gcn", own("Plain")], "pack": 3, "wave": 4}, tmp_path_factory.mktemp("packed")
    assert run(rings, out, **settings).complete
    return settings, out


@pytest.fixture
def out(packed, tmp_path):
    return shutil.copytree(packed[1], tmp_path / "out")


@pytest.mark.parametrize("task", ["node", "graph", "link", "a model that counts its steps"])
def test_a_survivor_ends_with_the_bits_of_the_unpruned_trial(task, rings, own, tmp_path):
    counts = "counts" in task
    small = {"hidden": 8} | ({"batch_size": 512} if task == "graph" else {})
    settings = {"models": [own("Annealed")]} if counts else {"set": small, "trials": 10, "wave": 10}
    for prune in (True, False):
        run(rings if counts else f"digits-{task}", tmp_path / str(prune), folds=1, prune=prune, **settings)
    cut, whole = (numbers(tmp_path / str(prune)).query("stage == 'search'") for prune in (True, False))
    ended = cut["status"] == "ok"
    assert ended[cut["position"] == 0].all() and set(cut["status"]) == {"ok", "pruned"}
    assert set(whole["status"]) == {"ok"} and set(cut["epochs"][~ended]) <= {10, 30}
    columns = ["seed", "params", "epochs", "best_epoch", "val", "val_loss", "curves"]
    pd.testing.assert_frame_equal(cut[columns][ended], whole[columns][ended], check_exact=True)
    assert all(map(bytes.startswith, whole["curves"], cut["curves"]))


@pytest.mark.parametrize(
    ("key", "values", "fixed"),
    [("lr", [0.02, 0.0005], {}), ("warmup", [0, 40], {"lr": 0.02}), ("layers", [2, 16], {"lr": 0.002})],
)
def test_slow_starters_survive(key, values, fixed, tmp_path):
    plain = {"layers": 2, "hidden": 32, "dropout": 0.2, "norm": "none", "residual": False, "head": "none"}
    params = {name: value for name, value in (plain | fixed).items() if name != key}
    model = {"model": "gcn", "name": "mine", "params": params, "space": {key: values}}
    runs = run("digits-node", tmp_path, models=[model], trials=16, wave=16, folds=1).runs.query("stage == 'search'")
    is_slow = runs["params"].map(lambda params: json.loads(params)[key] == values[1])
    assert is_slow.sum() >= 2 and (runs["epochs"][is_slow] > 10).all() and (runs["epochs"][~is_slow] == 10).any()


def test_survivors_of_several_packs_continue_in_one(packed):
    with ledger.read(packed[1]) as book:
        manifests = map(json.loads, book.packs()["manifest"])
        joined = [m for m in manifests if len({origin["pack"] for origin in m.get("origins", {}).values()}) > 1]
        assert len({manifest["model"] for manifest in joined}) == 2
        for key, origin in (item for manifest in joined for item in manifest["origins"].items()):
            before, after = book.curves(origin["run"]), book.curves(key)
            np.testing.assert_array_equal(after[: len(before)], before)
            assert book.settled(key).seconds > book.settled(origin["run"]).seconds


def test_the_bits_are_the_same_with_more_workers_and_no_room_for_states(rings, packed, tmp_path, monkeypatch):
    monkeypatch.setattr(states, "MOST_BYTES", 0)
    run(rings, tmp_path, **packed[0] | {"workers": 2})
    assert_same_numbers(tmp_path, packed[1])


def test_the_bits_are_the_same_if_the_command_is_stopped_again_and_again(rings, packed, tmp_path, monkeypatch):
    record, stops = coordinator.Coordinator._record_packs, iter([n % 7 == 6 for n in range(21)])

    def record_or_stop(*arguments):
        if next(stops, False):
            raise KeyboardInterrupt
        record(*arguments)

    monkeypatch.setattr(coordinator.Coordinator, "_record_packs", record_or_stop)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            run(rings, tmp_path, **packed[0])
    assert run(rings, tmp_path, **packed[0]).complete
    assert_same_numbers(tmp_path, packed[1])


def test_each_survivor_is_handed_its_state_and_none_is_kept_longer(rings, packed, tmp_path, monkeypatch):
    handed, left, hand, close = [], [], states.States.handed_to, states.States.close

    def handed_to(self, plans):
        plans = hand(self, plans)
        handed.extend(run.origin.state for plan in plans if plan.start for run in plan.runs)
        return plans

    monkeypatch.setattr(states.States, "handed_to", handed_to)
    monkeypatch.setattr(
        states.States, "close", lambda self: (left.extend(self._db.execute("SELECT run FROM states")), close(self))
    )
    run(rings, tmp_path, **packed[0])
    assert handed and all(handed) and not left


def test_states_take_no_more_than_their_room(tmp_path, monkeypatch):
    monkeypatch.setattr(states, "MOST_BYTES", 2**20)
    with closing(states.States(tmp_path)) as kept:
        for name in "abcde":
            kept.put("pack", {name: bytes(300_000)})
        kept.drop("a")
        kept.put("pack", {"f": bytes(300_000)})
        assert [run for (run,) in kept._db.execute("SELECT run FROM states ORDER BY run")] == ["b", "f"]


def test_verify_audits_and_replays_every_rung(out):
    found = gnnbench.verify(out, sample=None)
    assert found.problems == []
    assert found.table["identical"].tolist() == found.table["runs"].tolist()
    assert found.table["runs"].sum() == trials.sql(out, "SELECT count(*) FROM runs")[0][0] > len(numbers(out))


@pytest.mark.parametrize(
    ("forgery", "fault"),
    [
        ("UPDATE runs SET val = val - 0.1 WHERE key NOT IN (SELECT run FROM members)", "its learning curve gives"),
        ("DELETE FROM runs WHERE key NOT IN (SELECT run FROM members)", "did not continue the trials"),
        ("UPDATE runs SET status = 'pruned' WHERE epochs = 60 AND test IS NULL", "pruned at no rung"),
        ("UPDATE results SET record = json_remove(record, '$.overrides.prune')", "did not continue the trials"),
    ],
)
def test_verify_finds_a_forged_rung(out, forgery, fault):
    trials.sql(out, forgery)
    assert any(fault in problem for problem in gnnbench.verify(out, sample=0).problems)


def test_verify_finds_that_other_trials_should_have_gone_on(out, monkeypatch):
    monkeypatch.setattr("gnnbench.verification.rungs.HALVING", Halving(one_in=2))
    assert "did not continue the trials" in gnnbench.verify(out, sample=0).problems[0]


def test_pruned_and_unpruned_results_are_ranked_apart_and_a_control_joins_either(rings, tmp_path):
    suite = {"benchmarks": [rings, {"benchmark": rings, "prune": False}], "models": ["gcn", "labelprop"]}
    (tmp_path / "both.yaml").write_text(json.dumps(suite))
    results = run(tmp_path / "both.yaml", tmp_path / "out", models=None, wave=None)
    ranked = results.leaderboard().groupby("table")["rank"].count().to_dict()
    assert ranked == {"rings (cut down)": 2, "rings (pruned, cut down)": 2}
    pruned = results.runs.query("status == 'pruned'")
    assert results.complete and set(pruned["model"]) == {"gcn"} and pruned["result"].nunique() == 1
    assert render(results, "md").count("8 trials with pruning") == 1
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert page.count("Pruned after 10 epochs") == 1 and "Failures" not in page
    assert gnnbench.verify(tmp_path / "out", sample=0).ok


def test_mlflow_shows_which_trials_were_pruned(out, empty_mlflow, monkeypatch):
    monkeypatch.setenv("GNNBENCH_TRACKING_URI", "")
    shutil.copy(empty_mlflow, out)
    Mirror(out, resolve(out, None), True).catch_up()
    logged, count = mirrored.runs(out).values(), (numbers(out)["status"] == "pruned").sum()
    by_kind = {kind: [run for run in logged if run.data.tags["kind"] == kind] for kind in ("model", "fold", "trial")}
    assert {run.info.status for run in logged} == {"FINISHED"}
    assert {run.data.params["prune"] for run in by_kind["model"]} == {"True"}
    assert [run.data.tags["status"] for run in by_kind["trial"]].count("pruned") == count > 0
    points = [mirrored.history(mirrored.client(out), run, "by_trial/pruned") for run in by_kind["fold"]]
    assert sum(value for series in points for _, value in series) == count


def test_the_first_trials_are_the_recipe_and_the_starting_recipes_within_the_users_space(rings, tmp_path):
    entry = {"model": "gcn", "name": "mine", "space": {"lr": {"low": 0.008, "high": 0.1}}}
    runs = run(rings, tmp_path, models=[entry], trials=12, wave=2, folds=1, epochs=2, set={"dropout": 0.3}).runs
    tried = pd.DataFrame(map(json.loads, runs.query("stage == 'search'").sort_values("trial")["params"]))
    assert tried[["hidden", "label_smoothing", "lr", "weight_decay"]].iloc[[0, 1, 3, 5]].to_numpy().tolist() == [
        [64, 0, 0.01, 5e-4],
        [64, 0, 0.008, 0.01],
        [64, 0.2, 0.01, 3e-4],
        [128, 0, 0.01, 5e-4],
    ]
    assert len(tried) == 12 and set(tried["dropout"]) == {0.3}
