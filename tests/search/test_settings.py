"""Every setting reaches the final runs or is refused, whichever way it is given."""

import io
import json
import random
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import trials

import gnnbench
from gnnbench.errors import InputError
from gnnbench.models.defaults import OPTIONS
from gnnbench.planning.experiments import resolve_rows
from gnnbench.planning.requests import assignments_in, expand
from gnnbench.scheduling.packing import Packer
from gnnbench.search.selection import waves
from gnnbench.spec import catalog
from gnnbench.spec.base import TASKS
from gnnbench.spec.settings import Budget
from gnnbench.store.records import RunRecord

SOURCE = """
import torch
from torch_geometric.nn import MessagePassing

class Net(torch.nn.Module):
    search_space = {space}

    def __init__(self, in_channels, out_channels, alpha=0.5, hidden_dim=8, dropout=0.5):
        super().__init__()
        self.lin = torch.nn.Linear(in_channels, out_channels)

    def forward(self, x, edge_index, batch=None):
        return self.lin(x)

class Conv(MessagePassing):
    search_space = {space}

    def __init__(self, in_channels, out_channels, alpha=0.5):
        super().__init__()
        self.lin = torch.nn.Linear(in_channels, out_channels)

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=self.lin(x))
"""
MODELS = ("gcn", "gat", "gcnii", "./my.py:Net", "./my.py:Conv")
# Each key has a value for each source, in rising order of precedence. None of the values is a default.
SOURCES = ("recipe", "class", "params", "space", "suite", "entry", "flag")
VALUES = {
    "lr": [0.011, 0.012, 0.013, 0.014, 0.015, 0.016, 0.017],
    "dropout": [0.11, 0.12, 0.13, 0.14, 0.15, 0.16, 0.17],
    "alpha": [0.21, 0.22, 0.23, 0.24, 0.25, 0.26, 0.27],
    "hidden": [8, 16, 24, 32, 40, 48, 56],
    "batch_size": [3, 4, 5, 6, 7, 9, 10],
    "lr_step": [3, 4, 5, 6, 7, 8, 9],
}
BUDGETS = {"epochs": [3, 4, 5], "patience": [0, 1, 2], "seeds": [1, 2, 4], "folds": [3, 2, 1], "trials": [0, 2, 3]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my.py").write_text(SOURCE.format(space={"alpha": [0.25, 1.0]}))


def rows(*targets, **settings):
    flags = Budget.parse(settings)
    return resolve_rows(expand(targets, flags), flags, None)


def benchmark(task="node", file="mine.yaml", **changes):
    Path(file).write_text(json.dumps(catalog.read_yaml(catalog.locate(f"digits-{task}")) | changes))
    return file


def searched(experiment, draw):
    """Return the trials and the final runs of a search whose scores are made up."""
    search, tried = waves(experiment), []
    wave = next(search)
    while wave.stage == "search":
        tried += wave.runs
        wave = search.send([RunRecord(r.key, r.seed, r.params, "ok", val=draw.random(), val_loss=0) for r in wave.runs])
    return tried, wave.runs


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("seed", range(25))
def test_every_setting_reaches_the_final_runs_or_is_refused(task, seed):
    draw = random.Random(f"{task} {seed}")
    model, key = MODELS[seed % len(MODELS)], draw.choice(list(VALUES))
    offered = [source for source in SOURCES if source != "class" or ":" in model]
    sources = sorted(draw.sample(offered, draw.randint(1, 3)), key=SOURCES.index)
    given = {
        source: {key: value} if source in sources else {} for source, value in zip(SOURCES, VALUES[key], strict=True)
    }
    listed = {source: {key: [value] for key, value in given[source].items()} for source in SOURCES}
    levels = {source: {"set": given[source]} for source in ("suite", "entry", "flag")}
    expected = {}
    for name, values in BUDGETS.items():
        for level in sorted(draw.sample(range(3), draw.randint(1, 3))):
            list(levels.values())[level][name] = expected[name] = draw.choice(values)
    Path("my.py").write_text(SOURCE.format(space=listed["class"]))
    entry = {"model": model, "name": "mine", "params": given["params"], "space": listed["space"]}
    entries = [{"benchmark": benchmark(task, recipes={"mine": given["recipe"]}), **levels["entry"]}]
    Path("suite.yaml").write_text(json.dumps({"benchmarks": entries, "models": [entry], **levels["suite"]}))
    lacks = key == "batch_size" and task != "graph"
    lacks |= (key, model) in {("hidden", "./my.py:Net"), ("alpha", "gcn"), ("alpha", "gat")}
    try:
        (row,) = rows("suite.yaml", **levels["flag"])
    except InputError as error:
        assert key in str(error) and (lacks or key == "lr_step")
        return
    experiment = row.experiment
    tried, finals = searched(experiment, draw)
    stopping = experiment.variant.stopping
    assert (stopping.epochs, stopping.patience) == (expected["epochs"], expected["patience"])
    assert (len(tried), len(finals)) == (expected["folds"] * expected["trials"], expected["folds"] * expected["seeds"])
    if lacks:  # A class or an entry serves all tasks, so it may have a key for another one.
        assert key == "batch_size" and {*sources} <= {"class", "params", "space"}
    elif sources[-1] in ("class", "space"):  # A search starts from the recipe, and tries only the declared values.
        assert all(
            run.params[key] == given[sources[-1]][key] for run in tried if run.params != experiment.variant.recipe
        )
        assert not tried or experiment.variant.dimensions[key] == (given[sources[-1]][key],)
    elif sources == ["recipe"]:
        assert (tried or finals)[0].params[key] == given["recipe"][key]
    else:
        assert {run.params[key] for run in tried + finals} == {given[sources[-1]][key]}
        assert not any(key in experiment.model.inert(run.params) for run in tried + finals)


def test_an_ablation_is_not_searched_away():
    (row,) = rows("digits-node", models=[{"model": "./my.py:Net", "params": {"alpha": 0}}], trials=8, folds=1)
    tried, finals = searched(row.experiment, random.Random(0))
    assert {run.params["alpha"] for run in tried + finals} == {0}


def test_the_rows_of_an_ablation_search_the_same_architectures_and_each_has_the_key():
    found = [row.experiment.variant.architectures for row in rows("digits-link", models="gcn", set={"hidden": [64, 8]})]
    assert [each | {"hidden": 8} for each in found[0]] == found[1]
    assert len(found[0]) > 1 and {each["layers"] for each in found[0]} == {2}


@pytest.mark.parametrize("name", ["Net", "./my.py:Net", "mine"])
def test_a_recipe_is_found_under_each_name_of_its_model(name):
    (row,) = rows(benchmark(recipes={name: {"lr": 0.3}}), models=[{"model": "./my.py:Net", "name": "mine"}])
    assert row.experiment.variant.recipe["lr"] == 0.3


def test_a_misnamed_recipe_is_refused_and_one_for_an_absent_model_is_named(capsys):
    with pytest.raises(InputError, match="meant for 'gcn'"):
        rows(benchmark(recipes={"GCN": {"lr": 0.3}}), models="gcn")
    rows(benchmark(recipes={"Other": {"lr": 0.3}}), models="gcn")
    assert "recipe for 'Other'" in capsys.readouterr().err


def test_a_bare_key_names_the_models_that_it_skips(capsys):
    rows("digits-node", models="gcn,./my.py:Net", set={"hidden": 16})
    assert "hidden is not set for Net on node tasks (it has hidden_dim)." in capsys.readouterr().err


def test_namesakes_in_one_command_are_refused():
    with pytest.raises(InputError, match="Two different benchmarks are called 'rings'"):
        rows(trials.rings(Path("a")), trials.rings(Path("b"), shift=1), models="gcn")
    assert len(rows(trials.rings(Path("a")), "a/../a/rings.yaml", models="gcn")) == 1
    entries = [
        {"benchmark": "digits-node", "models": [{"model": "./my.py:Net", "params": {"lr": lr}}]} for lr in (1, 2)
    ]
    Path("suite.yaml").write_text(json.dumps({"benchmarks": entries}))
    with pytest.raises(InputError, match="Two different models on digits-node"):
        rows("suite.yaml")


@pytest.mark.parametrize("task", TASKS)
def test_a_row_of_hyperparameters_reruns_its_configuration(task):
    chosen = []
    for model, row in zip(MODELS, rows(f"digits-{task}", models=MODELS, trials=3, folds=1), strict=True):
        tried, _ = searched(row.experiment, random.Random(0))
        assert all(run.params.keys() >= row.experiment.variant.dimensions.keys() for run in tried)
        chosen += [(model, run.params) for run in tried]
    labels = {"benchmark": "b", "model": "m", "trials": 3, "fold": 0, "result": "key"}
    table = pd.DataFrame([labels | params for _, params in chosen]).to_csv(index=False)
    table = pd.read_csv(io.StringIO(table), float_precision="round_trip")
    for at, (model, params) in enumerate(chosen):
        forms = [params, table.iloc[at], table.iloc[at].to_dict(), pd.Series(labels | {"params": json.dumps(params)})]
        (row,) = rows(f"digits-{task}", models=model, set=assignments_in(forms[at % len(forms)]))
        tried, finals = searched(row.experiment, random.Random(0))
        assert not tried and all(run.params == params for run in finals)
        assert len(row.record.model) < 200


def test_run_takes_a_pandas_row_with_numpy_types():
    row = pd.DataFrame({"K": [2, None], "lr": [0.5, 0.1]}).iloc[0]
    assert gnnbench.plan("digits-node", models="pyg:ChebConv", set=row)["model"].tolist() == ["ChebConv[K=2,lr=0.5]"]


@pytest.mark.parametrize(
    ("task", "given", "message"),
    [
        ("node", {"lr_patience": 3}, "it needs schedule=plateau"),
        ("graph", {"optimizer": "adamw"}, "it needs weight_decay > 0"),
        ("link", {"class_weight": "balanced"}, "Unknown hyperparameter for gcn here: 'class_weight'"),
        ("node", {"drop_edge": 1}, "drop_edge: should be less than 1"),
    ],
)
def test_a_training_option_that_can_have_no_effect_is_refused(task, given, message):
    with pytest.raises(InputError, match=message):
        rows(f"digits-{task}", models="gcn", set=given, trials=0)


@pytest.mark.parametrize(
    "given", [{"params": {"class_weight": "balanced"}}, {"space": {"label_smoothing": [0.0, 0.1]}}]
)
def test_a_regression_refuses_the_options_of_a_classification(given):
    with pytest.raises(InputError, match="is a regression"):
        rows(benchmark(metric="mae"), models=[{"model": "./my.py:Net"} | given])


def test_a_key_is_no_mistake_if_one_searched_choice_gives_it_an_effect():
    entry = {"model": "./my.py:Net", "params": {"lr_patience": 3}, "space": {"schedule": ["plateau", "cosine"]}}
    assert rows("digits-node", models=[entry])[0].experiment.variant.recipe["lr_patience"] == 3
    (row,) = rows("digits-node", models="gcnii", set={"optimizer": "adamw", "weight_decay": 0}, trials=0)
    assert row.experiment.variant.recipe["conv_decay"] > 0


def test_trials_that_differ_in_training_options_share_a_pack():
    space = {"optimizer": ["adam", "adamw"], "clip": [0, 1], "warmup": [0, 5], "schedule": ["plateau", "cosine"]}
    space |= {"lr_patience": [1, 5], "label_smoothing": {"low": 0, "high": 0.2}, "class_weight": ["none", "balanced"]}
    (row,) = rows(
        "digits-node", models=[{"model": "./my.py:Net", "params": {"dropout": 0.5}, "space": space}], trials=8
    )
    packer = Packer(SimpleNamespace(cuda=False), size=1000)
    tried = [run for run in searched(row.experiment, random.Random(0))[0] if run.split.fold == 0]
    assert all(len({run.params[key] for run in tried}) > 1 for key in space)
    assert len(packer.packs(row.experiment, tried)) == len({run.params["alpha"] for run in tried})


def test_a_full_row_from_before_the_training_options_keeps_its_short_name():
    (full,) = rows("digits-node", models="gcn", trials=0)
    old = {key: value for key, value in full.experiment.variant.recipe.items() if key not in OPTIONS}
    assert rows("digits-node", models="gcn", set=old)[0].record.model == "gcn[lr=0.01]"


def test_an_optional_key_with_no_effect_is_refused(tmp_path):
    with pytest.raises(InputError, match="layout would change nothing for gcn: it needs residual=true"):
        gnnbench.plan("digits-node", models="gcn", set={"layout": "luo"}, out=tmp_path)
