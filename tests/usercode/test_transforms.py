"""A transform belongs to its model, whose row stays in the baselines' table."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
import toys
import trials
from own_models import METHODS, assert_alike, assert_as_alone, entry_plan, outcome_of, train
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv

import gnnbench
from gnnbench.engine.jobs import open_trainer
from gnnbench.errors import InputError, ModelError
from gnnbench.planning.fitting import UnfitError
from gnnbench.tasks.registry import TASKS

PE = {"name": "pyg:AddRandomWalkPE", "walk_length": 3, "attr_name": "pe"}
QUICK = {"trials": 0, "seeds": 1, "epochs": 2, "mlflow": False, "workers": 1}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("task", ["node", "graph", "link"])
@pytest.mark.parametrize("model", ["Plain", "gcn", "gatedgcn"])
def test_a_transform_that_changes_nothing_changes_no_number(model, task):
    plain = outcome_of(model, task, **{"hide_targets": False} if task == "link" else {})
    assert_alike(outcome_of({"model": model, "transform": lambda data: data}, task), plain, tolerance=1e-6)


@pytest.mark.parametrize(
    ("model", "transform", "task"),
    [
        ("Dense", T.ToDense(), "graph"),
        ("Dense", T.Compose([T.ToDense(20)]), "graph"),
        ("TakesMatrix", f"{METHODS}:with_matrix", "node"),
        ("TakesMatrix", f"{METHODS}:with_matrix", "link"),
        ("TakesSecondEdges", f"{METHODS}:with_second_edges", "graph"),
    ],
)
def test_another_form_of_the_same_graph_gives_the_same_numbers(model, transform, task):
    entry = {"model": model, "transform": transform}
    assert_alike(outcome_of(entry, task), outcome_of("Plain", task))
    pack = entry_plan(entry, task, runs=2, folds=1)
    assert train(pack.of([replace(run, split=replace(run.split, test_items=None)) for run in pack.runs]))[1] == "packed"


def nonempty(data):
    data.pe = T.AddRandomWalkPE(3)(data).random_walk_pe if data.num_edges else data.x.new_zeros(data.num_nodes, 3)
    return data


@pytest.mark.parametrize("task", ["node", "graph"])
def test_an_encoding_reaches_forward_by_name_and_packs(task):
    pack = entry_plan({"model": "Encoded", "transform": nonempty}, task, runs=3)
    outcomes, path, _ = train(pack)
    assert path == "packed"
    assert_as_alone(pack, outcomes)
    with open_trainer(pack.of(pack.runs[:1]), toys.CPU) as trainer:
        (batch,) = trainer.val_batches
    expected = nonempty(Data(torch.ones(batch.batch.shape[1], 1), batch.edge_index[0])).pe
    torch.testing.assert_close(batch.array("pe")[0], expected)


def test_a_model_is_skipped_without_the_attribute_that_it_needs():
    with pytest.raises(UnfitError, match=r"`pe`.*`transform`"):
        entry_plan("Encoded", "node")


def test_gcn_takes_a_diffusions_weights_and_loops_as_pygs_layer_does():
    problem = entry_plan(
        {"model": "gcn", "transform": T.GDC(sparsification_kwargs={"method": "topk", "k": 5, "dim": 0})}, "node"
    ).problem
    edges, weights = torch.tensor(problem.graphs.edges).long(), torch.tensor(problem.graphs.edge_weight)
    assert problem.has_loops and np.bincount(edges[1], weights).max() == pytest.approx(1)
    conv, x = GCNConv(50, 50, bias=False), torch.tensor(problem.graphs.x)
    found = TASKS["node"](problem).graph.normalized.spread(conv.lin(x))
    torch.testing.assert_close(found, conv(x, edges, weights))


def test_a_virtual_node_is_in_no_pair_that_training_scores():
    with open_trainer(entry_plan({"model": "gcn", "transform": "pyg:VirtualNode"}, "link"), toys.CPU) as trainer:
        batches = [trainer.loader.step(None)[0] for _ in range(5)]
    assert batches[0].edge_index.max() == 40 and max(batch.pairs.ids.max() for batch in batches) == 39


def test_continuous_columns_are_still_standardised_and_new_ones_are_left_alone():
    def doubled(data):
        data.x = torch.cat([data.x, 100 + data.x[:, :1]], 1)
        return data

    kinds = entry_plan({"model": "gcn", "transform": [doubled, T.Constant()]}, "graph").problem.x_kinds
    assert kinds == (*toys.toy("graph")[0].x_kinds, "unscaled", "unscaled")


@pytest.mark.parametrize(
    ("model", "transform", "task", "changes", "error", "message"),
    [
        ("gcn", PE, "node", {}, InputError, "makes `pe`, which it would never get"),
        ("TakesDataset", PE, "node", {}, InputError, "makes `pe`, which it would never get"),
        ("gin", "pyg:ToDense", "graph", {}, InputError, "takes no `adj`"),
        ("Encoded", PE, "link", {"hide_targets": True}, InputError, "hide_targets cannot"),
        ("TakesMatrix", f"{METHODS}:with_matrix", "node", {"drop_edge": 0.1}, InputError, "drop_edge cannot"),
        ("gcn", "pyg:AddRandomWalkPE", "node", {}, InputError, "walk_length"),
        ("gcn", "pyg:VirtualNod", "node", {}, InputError, "Did you mean 'VirtualNode'"),
        ("gcn", "VirtualNode", "node", {}, InputError, "pyg:AddRandomWalkPE"),
        ("gcn", T.RemoveIsolatedNodes(), "node", {}, ModelError, "removes or renumbers"),
        ("gcn", T.RandomNodeSplit(key=None), "node", {}, ModelError, "sets `train_mask`"),
        ("gcn", lambda data: None, "node", {}, ModelError, "must return a Data"),
        ("Dense", T.ToDense(5), "graph", {}, ModelError, "the largest graph has 11"),
    ],
)
def test_a_transform_that_cannot_take_effect_is_refused(model, transform, task, changes, error, message):
    with pytest.raises(error, match=message):
        entry_plan({"model": model, "transform": transform}, task, **changes)


def test_its_row_is_ranked_with_the_baselines_and_follows_its_code_and_files():
    Path("scale.txt").write_text("2")
    Path("my.py").write_text("def scaled(data):\n data.x = data.x * float(open('scale.txt').read())\n return data")
    Path("suite.yaml").write_text(
        f"benchmarks: [{trials.rings(Path())}]\nmodels: [gcn, {{model: gcn, transform: ./my.py:scaled}}]"
    )

    def losses():
        results = gnnbench.run("suite.yaml", **QUICK)
        assert len(results.boards) == 1
        return results.runs.groupby("model")["val_loss"].sum()

    before = losses()
    assert list(before.index) == ["gcn", "gcn+scaled"] and before.is_unique
    checked = gnnbench.verify(sample=None).table
    assert checked["identical"].tolist() == checked["replayed"].tolist() == [2, 2]
    Path("scale.txt").write_text("3")
    assert (losses() == before).tolist() == [True, False]


def test_a_failing_transform_fails_only_its_model():
    broken = {"model": "gcn", "name": "broken", "transform": lambda data: 1 / 0}
    results = gnnbench.run(trials.rings(Path()), models=[broken, "mlp"], **QUICK)
    assert "ZeroDivisionError" in " ".join(results.problems())
    assert results.runs["model"].unique().tolist() == ["mlp"]


def test_a_transform_from_python_is_given_again_to_verify_and_inspect():
    entry = {"model": f"{METHODS}:Encoded", "transform": T.AddRandomWalkPE(3, attr_name="pe")}
    assert gnnbench.run("digits-link", models=[entry], folds=2, **QUICK).complete
    assert gnnbench.verify(sample=None).table["replayed"].tolist() == [0]
    assert gnnbench.verify(sample=None, models=[entry]).table["identical"].tolist() == [2]
    assert gnnbench.inspect("gnnbench-out", "digits-link", "Encoded", models=[entry])


def scrambled(data):
    data.edge_index = (data.edge_index * 7) % data.num_nodes
    return data


@pytest.mark.parametrize("transform", [scrambled, "pyg:TwoHop"])
@pytest.mark.parametrize("name", ["cn", "gbt"])
def test_a_link_control_gets_the_edges_of_its_transform(name, transform):
    plain, changed = (outcome_of({"model": name} | more, "link") for more in ({}, {"transform": transform}))
    assert not np.allclose(plain.predictions, changed.predictions)


def test_gcn_with_edge_features_takes_those_of_its_transform():
    def with_lengths(data):
        data.edge_attr = data.edge_index.T.float()
        return data

    entry = {"model": "gcn", "transform": with_lengths, "params": {"edge_features": True}}
    assert outcome_of(entry, "node").status == "ok"
