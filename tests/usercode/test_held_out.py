"""No part of a user's method can reach a held-out label or link, or a label that its step is scored on."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import toys
from own_models import entry_plan, train
from torch import nn
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.transforms import AddRandomWalkPE

import gnnbench
from gnnbench.engine.devices import Machine
from gnnbench.engine.jobs import open_trainer
from gnnbench.planning.experiments import resolve_rows
from gnnbench.planning.requests import expand
from gnnbench.scheduling.packing import Packer
from gnnbench.search.selection import waves
from gnnbench.spec.settings import Budget
from gnnbench.store import ledger


def everything_in(given):
    """Sum up every value that can be reached from an argument, each weighted by its place."""
    if isinstance(given, torch.Tensor):
        values = (torch.zeros(1) if given.is_meta else given.detach().to_dense().flatten()).double().nan_to_num()
        return float(values @ torch.arange(1, len(values) + 1).double().sin())
    if isinstance(given, Data):
        return everything_in([given.y, *given.to_dict().values()])
    if isinstance(given, list | tuple):
        return sum(map(everything_in, given))
    return everything_in([given[0], *vars(given).values()]) if hasattr(given, "num_classes") else 0


class Greedy(nn.Module):
    def __init__(self, dataset):
        super().__init__()
        self.linear, self.known = nn.Linear(dataset.num_features, dataset.num_classes), everything_in(dataset)

    def forward(self, data):
        x = data.x if data.batch is None else data.x[data.ptr[:-1]]
        return self.linear(x + np.sin(self.known + everything_in(data) + data.found.sum().item()))

    def loss(self, out, y, data):
        return F.cross_entropy(out + np.sin(everything_in([y, data])) * torch.arange(out.shape[1]), y)


class GreedyFit:
    def __init__(self, dataset):
        self.known, self.classes = everything_in(dataset), dataset.num_classes

    def fit(self, data):
        self.known += everything_in(data)

    def predict(self, data):
        return (
            torch.arange(len(data.y) * self.classes).view(-1, self.classes) + self.known + everything_in(data)
        ).sin()


class SplitInThirds(InMemoryDataset):
    def get_idx_split(self):
        return {name: torch.arange(first, 60, 3) for first, name in enumerate(("train", "valid", "test"))}


def greedy(data):
    data.found = torch.full((data.num_nodes,), np.sin(everything_in(data)))
    return data


@pytest.mark.parametrize("task", ["node", "graph"])
def test_scrambled_held_out_labels_change_no_training_and_no_prediction(task, tmp_path):
    torch.manual_seed(0)
    x, y, part = torch.randn(60, 2, 4), torch.arange(60) // 3 % 3, torch.arange(60) % 3
    masks = {f"{name}_mask": part == number for number, name in enumerate(("train", "val", "test"))}

    def seen(y, out):
        ring = torch.tensor([[0, 1], [1, 0]])
        graphs = SplitInThirds()
        graphs.data, graphs.slices = graphs.collate([Data(x[i], ring, y=y[i, None]) for i in range(60)])
        data = graphs if task == "graph" else Data(x[:, 0], torch.arange(60).view(2, -1), y=y, **masks)
        models = [{"model": model, "transform": greedy} for model in (Greedy, GreedyFit)]
        results = gnnbench.run(data, models=models, trials=0, seeds=1, epochs=1, out=out, mlflow=False, workers=1)
        assert results.complete, results.problems()
        with ledger.read(out) as book:
            return [
                book.predictions(book.runs(result)["key"][0]).tolist()
                for result in results.runs.sort_values("model")["result"]
            ]

    true = seen(y, tmp_path / "true")
    assert seen(torch.where(part > 0, (y + 1) % 3, y), tmp_path / "held out") == true
    trained = seen(torch.where(part == 0, (y + 1) % 3, y), tmp_path / "trained")
    assert all(one != other for one, other in zip(trained, true, strict=True))


class CopiesLabels(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.scale, self.classes = nn.Parameter(torch.ones(())), out_channels

    def forward(self, data):
        return 9 * self.scale * (data.y.view(-1, 1) == torch.arange(self.classes)) * data.train_mask[:, None]


class CopiesLabelsByName(CopiesLabels):
    def forward(self, x, y, label_mask, batch=None):
        return super().forward(Data(y=y, train_mask=label_mask))


@pytest.mark.parametrize("runs", [1, 3])
@pytest.mark.parametrize("task", ["node", "graph"])
@pytest.mark.parametrize("model", [CopiesLabels, CopiesLabelsByName])
def test_a_model_that_copies_its_input_labels_is_never_right_by_that(model, task, runs):
    outcomes, path, _ = train(entry_plan(model, task, runs=runs))
    assert path == ("packed" if runs > 1 else "alone")
    for outcome in outcomes:
        np.testing.assert_allclose(outcome.curves[:, :2], np.log(3), rtol=1e-6)
        assert not outcome.predictions.any()


@pytest.mark.parametrize("metric", [None, "rmse"])
def test_a_step_splits_the_training_labels_and_evaluation_gets_them_all(metric):
    pack = entry_plan(CopiesLabels, "node", runs=3, metric=metric)
    with open_trainer(pack, toys.CPU) as trainer:
        steps, (validated,) = [trainer.loader.step(None) for _ in range(2)], trainer.val_batches

    def given(y):
        return np.flatnonzero(y >= 0 if metric is None else ~y.isnan()).tolist()

    for row, run in enumerate(pack.runs):
        (batch, truth), trained = steps[0], run.split.train
        scored = batch.picked.ids[row][truth.weights[row].flatten() > 0].tolist()
        assert sorted(given(batch.y[row]) + scored) == given(validated.y[row]) == sorted(trained.items)
        assert given(batch.y[row]) != given(steps[1][0].y[row])
        labels = trained.labels if metric is None else (trained.labels - trained.labels.mean()) / trained.labels.std()
        np.testing.assert_allclose(validated.y[row, trained.items].flatten(), labels, atol=1e-5)


def test_labels_that_a_model_asks_for_only_on_the_real_graph_are_refused():
    class Shy(CopiesLabels):
        def forward(self, data):
            return super().forward(data) if len(data.x) == 40 else self.scale * data.x[:, :3]

    assert "Make `y` an argument" in train(entry_plan(Shy, "node"))[0][0].reason


class ReadsTheOrder(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, x):
        return x

    def decode(self, z, pairs):
        return self.scale * (1000 * (pairs[0] < pairs[1]) - torch.arange(pairs.shape[1])) / 1000


class FitsTheOrder:
    def fit(self, data):
        pass

    def predict(self, data, pairs):
        return 1000 * (pairs[0] < pairs[1]) - torch.arange(pairs.shape[1])


def test_the_order_and_the_direction_of_the_pairs_say_nothing_of_their_labels(tmp_path):
    data = gnnbench.from_pyg(Data(torch.ones(300, 1).cumsum(0), torch.randint(300, (2, 3000))), task="link", folds=2)
    settings = {"trials": 0, "seeds": 1, "epochs": 1, "mlflow": False, "workers": 1}
    results = gnnbench.run(data, models=[ReadsTheOrder, FitsTheOrder], out=tmp_path, **settings)
    assert results.leaderboard()["mean"].tolist() == pytest.approx([0.5, 0.5], abs=0.04)


def test_an_encoding_sees_only_its_folds_training_links():
    entry = {"model": "gcn", "transform": AddRandomWalkPE(3, attr_name=None)}
    flags = Budget.parse({"models": [entry], "trials": 0})
    (row,) = resolve_rows(expand(["digits-link"], flags), flags, None)
    evaluator, model = row.experiment.evaluator, row.experiment.model
    for number, fold in enumerate(evaluator.prepared.folds):
        edges, graphs = (
            torch.tensor(np.vstack([fold.train, fold.train[:, ::-1]]).T),
            evaluator.problem_for(model, number).graphs,
        )
        assert sorted(graphs.edges.T.tolist()) == sorted(edges.T.tolist())
        expected = AddRandomWalkPE(3)(Data(edge_index=edges, num_nodes=len(graphs.x))).random_walk_pe
        np.testing.assert_allclose(graphs.x[:, -3:], expected, atol=1e-6)


def test_only_the_features_of_training_links_reach_a_model_each_in_its_direction():
    torch.manual_seed(0)
    one_way = torch.combinations(torch.arange(40))[::3].T
    edges = torch.cat([one_way, one_way.flip(0)], 1)
    data = gnnbench.from_pyg(Data(torch.randn(40, 2), edges, edges.T.contiguous()), task="link", folds=2, codes=True)
    flags = Budget.parse({"models": "pyg:GATv2Conv", "trials": 0, "seeds": 1})
    (row,) = resolve_rows(expand([data], flags), flags, None)
    (plan,) = Packer(Machine(False, 10**9, {}), 2).packs(row.experiment, next(waves(row.experiment)).runs)
    assert (
        len(plan.problem.graphs.edge_attr) == 1
        and "edge features of the training links" in row.record.data.preprocessing
    )
    with open_trainer(plan, toys.CPU) as trainer:
        batch, _ = trainer.loader.step(None)
    assert torch.equal(batch.edge_codes, batch.edge_index.mT)
    for run, seen in zip(plan.runs, batch.edge_index, strict=True):
        assert {tuple(sorted(edge)) for edge in seen.T.tolist()} < set(map(tuple, run.split.train.items.tolist()))
