"""The protocol's rules, through the public interface."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import toys
from torch_geometric.data import Data

import gnnbench
from gnnbench.engine.devices import Machine
from gnnbench.models.base import Trained
from gnnbench.models.registry import MODELS
from gnnbench.planning.experiments import resolve_rows
from gnnbench.planning.requests import expand
from gnnbench.scheduling.packing import Packer
from gnnbench.search.selection import waves
from gnnbench.spec.catalog import locate, read_yaml
from gnnbench.spec.settings import Budget
from gnnbench.store import ledger
from gnnbench.store.records import RunRecord

SCORES = ["stage", "fold", "trial", "seed", "params", "best_epoch", "val", "val_loss"]


def run(benchmark, out, **settings):
    return gnnbench.run(benchmark, out=out, mlflow=False, **{"models": "gcn", "epochs": 6, "seeds": 2} | settings)


def kept(out, result, what):
    with ledger.read(out) as book:
        return [getattr(book, what)(key) for key in book.runs(result).query("stage == 'final'")["key"]]


def experiment(benchmark="digits-node", **settings):
    flags = Budget.parse({"models": "gcn"} | settings)
    return resolve_rows(expand([benchmark], flags), flags, None)[0].experiment


def test_scrambled_test_labels_change_nothing_but_the_test_score(tmp_path):
    generator = torch.Generator().manual_seed(0)
    x, part = torch.randn(300, 8, generator=generator), torch.arange(300) % 3
    masks = {f"{name}_mask": part == i for i, name in enumerate(("train", "val", "test"))}
    data = Data(x, torch.randint(300, (2, 100), generator=generator), y=x[:, :3].argmax(1), **masks)
    scrambled = data.clone()
    scrambled.y = torch.where(part == 2, (data.y + 1) % 3, data.y)
    true, false = (run(each, tmp_path, trials=6, wave=3, epochs=20).runs for each in (data, scrambled))
    pd.testing.assert_frame_equal(true[SCORES], false[SCORES])
    np.testing.assert_array_equal(*(kept(tmp_path, each["result"][0], "predictions") for each in (true, false)))
    assert true["test"].mean() > false["test"].mean() + 0.2


def test_each_fold_retrains_its_own_best_trial_with_fresh_seeds(tmp_path):
    results = run("digits-node", tmp_path, trials=5)
    search, final = (results.runs.query(f"stage == '{stage}'") for stage in ("search", "final"))
    assert search["test"].isna().all() and final["test"].notna().all()
    assert not set(search["seed"]) & set(final["seed"])
    for fold, trials in search.groupby("fold"):
        first, second = final.query(f"fold == {fold}")["params"]
        assert first == second and first in set(trials["params"])
        assert json.loads(trials.iloc[0]["params"]) == MODELS["gcn"].defaults("node")
    assert final["params"].nunique() > 1 and gnnbench.verify(tmp_path, sample=0).ok  # It audits each fold's choice.
    by_fold, (row,) = final.groupby("fold")["test"].mean(), results.leaderboard().itertuples()
    assert (row.mean, row.std, row.n) == pytest.approx((by_fold.mean(), by_fold.std(ddof=1), 3))


def sent_to_a_worker(experiment):
    """Every byte of the first wave's jobs, with the data set."""
    return pickle.dumps(Packer(Machine(False, 10**9, {})).packs(experiment, next(waves(experiment)).runs))


@pytest.mark.parametrize("trials", [0, 2])
def test_no_byte_that_a_worker_gets_holds_a_test_label(trials):
    part, y = torch.arange(90) % 3, 1000 + torch.rand(90, generator=torch.Generator().manual_seed(0))
    masks = {f"{name}_mask": part == i for i, name in enumerate(("train", "val", "test"))}
    data = Data(torch.ones(90, 3).cumsum(0), torch.arange(90).view(2, -1), y=y, **masks)
    planned = experiment(gnnbench.from_pyg(data, task="node", metric="mae"), trials=trials, seeds=1)
    sent = sent_to_a_worker(planned)
    assert [label.tobytes() in sent for label in y.numpy()] == (part < 2).tolist()
    assert all((run.split.test_items is None) == bool(trials) for run in next(waves(planned)).runs)


def test_no_byte_that_a_search_run_gets_holds_a_test_link():
    planned = experiment("digits-link", trials=2, folds=1)
    sent, fold = sent_to_a_worker(planned), planned.evaluator.prepared.folds[0]
    assert fold.val.positive.astype(np.int32).tobytes() in sent
    assert not any(fold.test.positive[:4].astype(kind).tobytes() in sent for kind in (np.int32, np.int64))
    assert planned.problem.graphs.edges.size == 0


def test_ties_go_to_the_lower_loss_then_the_earlier_trial_and_divergence_scores_worst():
    search = waves(experiment(trials=9, wave=5, folds=1, seeds=1))
    outcomes = [[(None, None), (0.9, 0.5), (0.9, 0.4), (0.8, 0.1), (None, None)], [(0.9, 0.4)] * 4]
    wave, tried = next(search), []
    for scores in outcomes:
        tried += wave.runs
        pairs = zip(wave.runs, scores, strict=True)
        wave = search.send([RunRecord(r.key, r.seed, r.params, "ok", val=v, val_loss=loss) for r, (v, loss) in pairs])
    assert (wave.stage, wave.runs[0].params) == ("final", tried[2].params)
    assert len({json.dumps(run.params) for run in tried}) == 9


def test_the_search_minimises_an_error():
    data = Data(torch.randn(60, 3), torch.zeros(2, 0).long(), y=torch.randn(60))
    search = waves(experiment(gnnbench.from_pyg(data, task="node", metric="mae"), trials=3, folds=1, seeds=1))
    runs = next(search).runs
    records = [
        RunRecord(r.key, r.seed, r.params, "ok", val=v, val_loss=0) for r, v in zip(runs, (2, 1, 3), strict=True)
    ]
    assert search.send(records).runs[0].params == runs[1].params


def test_a_run_depends_on_its_identity_alone(tmp_path):
    """Not on the other folds, seeds or models of its command, nor on the number of workers."""
    few = run("digits-graph", tmp_path / "a", trials=0, folds=1, seeds=1, epochs=2, workers=1).runs
    many = run("digits-graph", tmp_path / "b", trials=0, models="mlp,gcn", epochs=2, workers=2).runs
    same = many.query("model == 'gcn' and fold == 0 and repeat == 0")
    assert same[[*SCORES, "test"]].to_json(orient="values") == few[[*SCORES, "test"]].to_json(orient="values")


def test_more_seeds_or_trials_reuse_the_finished_runs(tmp_path):
    before = run("digits-node", tmp_path, trials=2, wave=2, folds=1).runs
    after = run("digits-node", tmp_path, trials=2, wave=2, folds=1, seeds=3).runs
    assert set(before["seconds"]) < set(after["seconds"]) and len(after) == len(before) + 1
    longer = run("digits-node", tmp_path, trials=4, wave=2, folds=1).runs
    assert set(before.query("stage == 'search'")["seconds"]) < set(longer["seconds"])


def test_the_seed_moves_the_runs_and_never_the_folds(tmp_path):
    first, second = (run("digits-link", tmp_path, trials=0, folds=1, seed=seed) for seed in (0, 1))
    assert first.shown[0].record.data == second.shown[0].record.data
    assert not set(first.runs["test"]) & set(second.runs["test"])


def test_packs_on_a_cpu_give_the_same_bits_twice_and_agree_with_single_runs(tmp_path):
    settings = {"trials": 0, "set": {"dropout": 0}, "epochs": 10}
    a, b, alone = (run("digits-node", tmp_path / str(i), pack=n, **settings).runs for i, n in enumerate((4, 4, 1)))
    pd.testing.assert_frame_equal(a[[*SCORES, "test"]], b[[*SCORES, "test"]], check_exact=True)
    np.testing.assert_allclose(a["val_loss"], alone["val_loss"], rtol=1e-3)
    with ledger.read(tmp_path / "0") as book:
        assert [len(json.loads(manifest)["runs"]) for manifest in book.packs()["manifest"]] == [3, 3]


def test_diverged_runs_stay_in_the_table_with_no_score(tmp_path):
    results = run("digits-node", tmp_path, trials=2, folds=1, set={"lr": [0.01, 1e30]})
    board = results.leaderboard().set_index("model")
    assert board["status"].to_dict() == {"gcn[lr=0.01]": "ok", "gcn[lr=1e+30]": "0/2"}
    assert board.loc["gcn[lr=1e+30]", ["mean", "rank"]].isna().all()
    assert not results.complete and "lower lr" in results.problems()[0]


def test_controls_share_the_table_and_unfit_models_are_skipped(tmp_path):
    results = run(["digits-node", "digits-link"], tmp_path, models="labelprop,cn,gcn", trials=2, folds=1, seeds=1)
    board = results.leaderboard().set_index(["benchmark", "model"])
    assert results.complete and set(board["trials"]) == {2} and board.loc["digits-link", "table"].nunique() == 1
    assert board.loc[("digits-node", "cn"), ["status", "reason"]].tolist() == ["skipped", "it is for link tasks"]
    assert board.loc[("digits-node", "labelprop"), "mean"] > 0.9 and board.loc[("digits-link", "cn"), "mean"] > 0.85
    assert results.runs.query("model == 'cn'")["stage"].tolist() == ["final"]


SEARCHED = [
    (name, key)
    for name, model in MODELS.items()
    if isinstance(model, Trained)
    for key in model.space(model.tasks[0]).dimensions
    if name == "gat" or key not in ("lr", "weight_decay")
]


@pytest.mark.parametrize(("name", "key"), SEARCHED)
def test_runs_that_differ_in_one_searched_value_share_a_pack_and_match_their_solo_runs(name, key):
    task = MODELS[name].tasks[0]
    dimension = MODELS[name].space(task).dimensions[key]
    plan = toys.plan(name, task, [{"lr": 0.01, key: value} for value in (dimension.low, dimension.high)])
    planned = replace(experiment(f"digits-{task}"), model=plan.model)
    assert [len(pack.runs) for pack in Packer(Machine(True, 80 * 10**9, {}), None).packs(planned, plan.runs)] == [2]
    packed = toys.trainer(plan, torch.float64)
    if "dropout" in key:  # masks differ between a pack and a solo run; `test_training` measures what the rates drop
        rates = {tuple(rate.tolist()) for path, rate in packed.pack.buffers.items() if path.endswith("rate")}
        assert any(planned == pytest.approx((dimension.low, dimension.high)) for planned in rates)
        return
    together = toys.finish(packed)
    for one, outcome in zip(plan.runs, together, strict=True):
        alone = toys.finish(toys.trainer(plan.of([one]), torch.float64))[0]
        np.testing.assert_allclose(outcome.predictions, alone.predictions, atol=1e-6)


@pytest.mark.parametrize("change", [{"hidden": 16}, {"norm": "layer"}, {"alpha": 0.3}, {"hops": 3}, {"dropout": 0.2}])
def test_runs_that_differ_in_anything_else_never_share_a_pack(change):
    plan = toys.plan("appnp", "node", [{}, change])
    assert len(Packer(Machine(False, 10**9, {}), 8).packs(experiment(models="appnp"), plan.runs)) == 2


@pytest.mark.parametrize("model", ["gcn", "pyg:SAGEConv"])
@pytest.mark.parametrize("task", ["node", "link"])
def test_folds_share_a_pack_even_on_links_and_with_scaled_features(task, model):
    data = Data(torch.randn(60, 3), torch.arange(120).view(2, -1) * 7 % 59, y=torch.arange(60) % 2)
    planned = experiment(gnnbench.from_pyg(data, task=task), models=model, trials=0, folds=3)
    assert planned.problem.scaled
    assert len(Packer(Machine(True, 80 * 10**9, {})).packs(planned, next(waves(planned)).runs)) == 1


def test_a_job_is_planned_with_each_packs_cublas_workspace():
    plan = toys.plan("gcn", "node")
    on_cpu, on_gpu = (Packer(Machine(cuda, 10**9, {})).memory(plan) for cuda in (False, True))
    assert on_gpu - on_cpu == 64 * 2**20


def test_pack_size_follows_the_devices_total_memory():
    planned = experiment(trials=0, seeds=100)
    runs = next(waves(planned)).runs
    sizes = [len(Packer(Machine(True, gb * 10**9, {}), None).packs(planned, runs)[0].runs) for gb in (0.001, 2, 80)]
    assert sizes[0] == 1 < sizes[1] < sizes[2] == 150


def test_no_two_models_share_a_run(tmp_path):
    """Also where they stand in one file and have the same hyperparameters."""
    assert len({model.digest for model in MODELS.values()}) == len(MODELS)
    results = run("digits-link", tmp_path, models="cn,aa,ra,gae,vgae,gat,gatv2", trials=0, seeds=1, folds=1, epochs=2)
    assert results.runs["val_loss"].nunique() == 7


def test_no_architecture_undoes_a_recipes_way_of_training(tmp_path):
    file, recipe = tmp_path / "small.yaml", {"batch_size": 4, "optimizer": "adam"}
    file.write_text(json.dumps(read_yaml(locate("digits-graph")) | {"recipes": {"gcn": recipe}}))
    usual, held = (experiment(benchmark).variant.architectures for benchmark in ("digits-graph", file))
    assert {each["optimizer"] for each in usual} == {"adam", "adamw"} and len(held) == len(usual)
    assert all(recipe.items() <= each.items() for each in held)


def test_a_regression_is_searched_with_no_label_smoothing():
    data = Data(torch.randn(60, 3), torch.arange(120).view(2, -1) * 7 % 59, y=torch.randn(60))
    assert {each["label_smoothing"] for each in experiment(gnnbench.from_pyg(data)).variant.architectures} == {0}
