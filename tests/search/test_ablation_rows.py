"""`--set edges=...` and `--set features=...` from the command to its tables."""

import json
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import torch
import trials
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv
from torch_geometric.transforms import LocalDegreeProfile

import gnnbench
from gnnbench.data.edges import pair_keys
from gnnbench.engine import controls
from gnnbench.planning import ablations
from gnnbench.planning.experiments import resolve_rows
from gnnbench.planning.requests import expand
from gnnbench.report import captions
from gnnbench.report.export import export
from gnnbench.report.formats import render
from gnnbench.search.selection import waves
from gnnbench.spec.settings import Budget, parse_assignments

EDGES = {"edges": ["given", "rewired", "none"]}
run = partial(gnnbench.run, seeds=1, mlflow=False, device="cpu", workers=1)


class Net(torch.nn.Module):
    def __init__(self, features, classes, edges="all"):
        super().__init__()
        self.conv = GCNConv(features, classes)

    def forward(self, x, edge_index):
        return self.conv(x, edge_index)


class Recalls:
    """Scores 1 for a pair that it saw as an edge, and 2 for one that it saw as a target."""

    def fit(self, data):
        self.edges, self.targets = (pair_keys(e.T.numpy(), 2000) for e in (data.edge_index, data.pos_edge_label_index))

    def predict(self, data, pairs):
        keys = pair_keys(pairs.T.numpy(), 2000)
        return np.isin(keys, self.edges) + 2.0 * np.isin(keys, self.targets)


def rows(models, *assignments, benchmark="digits-node", **settings):
    flags = Budget.parse({"models": models, "trials": 0, "set": parse_assignments(assignments)} | settings)
    return {row.record.model: row for row in resolve_rows(expand([benchmark], flags), flags, None)}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    suite = f"benchmarks: [{trials.rings(folder)}]\nmodels: [gcn, labelprop]\nset: {json.dumps(EDGES)}"
    (folder / "suite.yaml").write_text(suite)
    return folder, run(folder / "suite.yaml", trials=2, out=folder / "out")


def test_the_rows_share_a_table_and_a_paired_test(study):
    _, results = study
    scores, (board,) = results.leaderboard().set_index("model"), results.boards
    assert results.complete and len(scores) == 6
    assert scores["mean"]["labelprop[edges=given]"] > 0.85 > 0.55 > scores["mean"]["labelprop[edges=rewired]"]
    assert scores["edges"].dropna().to_dict() == {
        f"{model}[edges={edges}]": edges for model in ("gcn", "labelprop") for edges in ("rewired", "none")
    }
    compared = results.compare("labelprop[edges=given]")
    assert len(compared) == 5 and {*compared["test"]} == {"corrected"}
    assert "With edges=none, the model sees no edges. Rewiring moved 9" in captions.leaderboard(board)


def test_given_edges_share_the_plain_rows_runs_and_nothing_is_trained_twice(study):
    folder, _ = study
    settings = {"trials": 2, "seeds": 1, "out": folder / "out", "device": "cpu", "workers": 1}
    assert gnnbench.plan(folder / "rings.yaml", models="gcn", **settings)["runs"].tolist() == [0]
    assert {*gnnbench.plan(folder / "suite.yaml", **settings)["status"]} == {"finished"}


def test_verify_replays_and_inspect_retrains_the_ablated_runs(study, capsys, monkeypatch):
    out = study[0] / "out"
    found = gnnbench.verify(out, sample=12, device="cpu")
    assert found.ok and found.table["replayed"].min() > 0 and found.table["identical"].equals(found.table["replayed"])
    monkeypatch.setattr("gnnbench.inspection.gather.write_inspection", lambda *_: [])
    gnnbench.inspect(out, "rings", "gcn[edges=rewired]", device="cpu")
    assert "bit for bit" in capsys.readouterr().err
    monkeypatch.setattr(ablations, "VERSION", 0)
    assert "Another version of gnnbench made the data" in gnnbench.verify(out, sample=1, device="cpu").problems[0]


def test_an_export_keeps_the_ablation_in_its_captions_and_hyperparameters(study, tmp_path):
    folder, results = study
    export(results, tmp_path)
    assert render(gnnbench.load(tmp_path), "md") == render(results, "md")
    chosen = pd.read_csv(tmp_path / "hyperparameters.csv").query("model == 'gcn[edges=rewired]'").iloc[0]
    (name,) = gnnbench.plan(folder / "rings.yaml", models="gcn", set=chosen, out=tmp_path / "new", workers=1)["model"]
    assert "edges=rewired" in name


def test_every_row_and_seed_has_its_own_runs_and_all_models_one_draw():
    found = rows("gcn,sage", "edges=given,rewired,None", "gcn.features=given,random")
    assert len(found) == 9 and "gcn[edges=none,features=random]" in found
    assert len({next(waves(row.experiment)).runs[0].key for row in found.values()}) == 9
    first, same = (
        found[name].experiment.problem for name in ("sage[edges=rewired]", "gcn[edges=rewired,features=given]")
    )
    other = rows("gcn", "edges=rewired", seed=1)["gcn[edges=rewired]"].experiment.problem
    assert first is same and not np.array_equal(first.graphs.edges, other.graphs.edges)


def test_a_transform_sees_the_ablated_training_links():
    found = rows([{"model": "gcn", "transform": LocalDegreeProfile()}], "edges=rewired,none", benchmark="digits-link")
    rewired, none = (row.experiment for row in found.values())
    for fold in range(rewired.folds):
        links, edges = (
            rewired.evaluator.split(fold, "final").train.messages.items,
            rewired.problem_of(fold).graphs.edges,
        )
        assert {*pair_keys(edges.T, 2000)} == {*pair_keys(links, 2000)}
        assert not none.problem_of(fold).graphs.x[:, 64:].any()


def test_a_fitted_link_model_gets_the_rewired_links_and_the_true_targets():
    experiment = rows([Recalls], "edges=rewired", benchmark="digits-link")["Recalls[edges=rewired]"].experiment
    (final, *_) = next(waves(experiment)).runs
    train = final.split.train
    with experiment.model.loaded():
        predict = partial(experiment.model.predict, experiment.problem, final.split, final.params)
        assert 2 <= predict(train.items).mean() < 2.05 and 1 <= predict(train.messages.items).mean() < 1.1
    assert controls.fit(experiment.model, experiment.problem, final).val == pytest.approx(0.5, abs=0.02)


def test_a_constructors_own_argument_is_never_taken_for_an_ablation(capsys):
    with pytest.raises(gnnbench.InputError, match=r"Write data_edges for the data, and Net\.edges for the argument"):
        rows([Net, "gcn"], "edges=given,none")
    found = rows([Net, "gcn"], "Net.edges=none", "data_edges=rewired", "features=random")
    assert [*found] == ["Net[data_edges=rewired,edges=none,features=random]", "gcn[edges=rewired,features=random]"]
    assert [row.record.ablation.settings for row in found.values()] == [{"edges": "rewired", "features": "random"}] * 2
    assert [row.experiment.variant.recipe.get("edges") for row in found.values()] == ["none", None]
    assert "Net.edges sets the model's own argument" in capsys.readouterr().err
    assert [*rows([Net, "gcn"], "edges=3")] == ["Net[edges=3]", "gcn"]


def test_a_layer_with_open_arguments_is_not_given_the_key():
    (row,) = rows("pyg:GCNConv", "GCNConv.edges=none").values()
    assert row.record.ablation.settings == {"edges": "none"} and "edges" not in row.experiment.variant.recipe


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("edges=random", "edges: .*'given', 'rewired' or 'none'"),
        ("gcn.edges=given,shuffled", "edges: .*'given', 'rewired' or 'none'"),
        ("data_features=none", "features: .*'given' or 'random'"),
        ("edge=none", "Did you mean 'edges'"),
        ("gat.edges=none", "Unknown model"),
    ],
)
def test_a_slip_is_refused(assignment, message):
    with pytest.raises(gnnbench.InputError, match=message):
        rows("gcn", assignment)


def test_the_caption_says_when_little_could_be_rewired(tmp_path):
    def clique(size):
        edges = torch.tensor([*combinations(range(size), 2)]).T
        return Data(edge_index=torch.cat([edges, edges.flip(0)], 1), num_nodes=size, y=torch.tensor([size % 2]))

    cliques = gnnbench.from_pyg([*map(clique, range(3, 23))], folds=2)
    results = run(cliques, models="wl", trials=0, set={"edges": "rewired"}, out=tmp_path)
    assert "Rewiring moved only 0% of the edges" in captions.leaderboard(results.boards[0])
