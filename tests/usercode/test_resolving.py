"""How a user's references, arguments and search spaces become leaderboard rows."""

import collections
import math
import sys
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import torch
from own_models import model_of, plan, train
from torch import nn

from gnnbench.errors import InputError
from gnnbench.planning.experiments import resolve_rows
from gnnbench.planning.requests import expand
from gnnbench.planning.resolve import resolve
from gnnbench.spec.settings import Budget
from gnnbench.spec.space import Range
from gnnbench.usercode.layer import UserLayer
from gnnbench.usercode.objects import describe
from gnnbench.usercode.whole import UserModel

SOURCE = """
from __future__ import annotations
import torch
from torch import Tensor, nn
from torch_geometric.nn import GCNConv, MessagePassing
from torch_geometric.typing import Adj

SCALE = 1.0

class Conv(MessagePassing):
    def __init__(self, in_channels, out_channels):
        super().__init__(aggr="mean")
        self.lin = nn.Linear(in_channels, out_channels)

    def forward(self, x: Tensor, edge_index: Adj) -> Tensor:
        return self.propagate(edge_index, x=self.lin(x))

    def message(self, x_j: Tensor) -> Tensor:
        return x_j * SCALE

class Net(nn.Module):
    search_space = {"width": [4, 8], "slope": {"low": 0.0, "high": 0.5}}

    def __init__(self, in_channels, out_channels, width, slope=0.1, dropout=0.3):
        super().__init__()
        self.conv, self.out, self.slope = Conv(in_channels, width), nn.Linear(width, out_channels), slope

    def forward(self, x, edge_index):
        return self.out(nn.functional.leaky_relu(self.conv(x, edge_index), self.slope))

def factory(num_features, num_classes):
    return Net(num_features, num_classes, 4)

instance = Net(3, 2, 4)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my.py").write_text(SOURCE)
    return tmp_path


@pytest.fixture
def notebook(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", main := ModuleType("__main__"))
    exec(compile(SOURCE, "<cell 1>", "exec"), vars(main))
    return main


def rows(*models, benchmark="digits-node", **settings):
    flags = Budget.parse(({"models": models} if models else {}) | settings)
    return resolve_rows(expand([benchmark], flags), flags, None)


def variant(model, **settings):
    (row,) = rows(model, **settings)
    return row.experiment.variant


def losses(model, **changes):
    (outcome,), _, _ = train(plan(model, "node", runs=1, epochs=2, **changes))
    assert outcome.status == "ok", outcome.reason
    return outcome.curves.tolist()


def test_every_way_to_name_a_model_gives_the_same_numbers(folder, notebook):
    Path("package").mkdir()
    for name, text in {"__init__": "", "layers": SOURCE, "models": "from .layers import Conv, factory"}.items():
        Path(f"package/{name}.py").write_text(text)
    layers = ["./my.py:Conv", "my:Conv", "package.models:Conv", "package/models.py:Conv", notebook.Conv]
    wholes = ["./my.py:factory", notebook.factory, partial(notebook.Net, width=4)]
    for given, kind in ((layers, UserLayer), (wholes, UserModel)):
        models = [model_of(one) for one in given]
        assert all(isinstance(model, kind) for model in models)
        assert all(losses(model) == losses(models[0]) for model in models)
    assert not {"my", "package"} & sys.modules.keys()


def test_an_installed_module_and_pyg_name_the_same_layer():
    assert losses(model_of("torch_geometric.nn.conv.gcn_conv:GCNConv")) == losses(model_of("pyg:GCNConv"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("./my.py:instance", "is an instance"),
        (nn.Linear(1, 1), "not an instance"),
        ("./my.py", "Name the class"),
        ("./other.py:Net", "No file"),
        ("./my.py:Nett", "Did you mean 'Net'"),
        ("nowhere.models:Net", "No module 'nowhere.models'"),
        ("pyg:ChebConv", "--set ChebConv.K=VALUE"),
        ("pyg:GMMConv", "needs 'dim', 'kernel_size'"),
        ("pyg:GINConv", "wrap it in a function"),
        ("pyg:APPNP", "needs 'K'"),
        ({"model": "./my.py:Net", "params": {"width": [1, 2]}}, "put it in `space`"),
        ("pyg:RGCNConv", "'num_relations'"),
        ("pyg:SignedConv", "'first_aggr'"),
        (lambda in_channels, out_channels: nn.ModuleList(), "names its inputs"),
        ({"model": "./my.py:Conv", "name": "gcn"}, "built-in model's name"),
        ({"model": "./my.py:Net", "space": {"widht": [1]}}, "Did you mean 'width'"),
        ({"model": "./my.py:Net", "space": {"width": 3}}, "list of choices"),
        ({"model": "./my.py:Conv", "space": {"dropout": [0.5, 2]}}, "dropout"),
    ],
)
def test_refusals_name_the_cause(folder, given, message):
    with pytest.raises(InputError, match=message):
        rows(given)


def test_a_factory_that_hands_out_one_instance_is_refused(notebook):
    exec("def same(in_channels, out_channels): return instance", vars(notebook))
    with pytest.raises(InputError, match="same parameters each time"):
        rows(notebook.same)


def test_a_file_that_benchmarks_itself_on_import_is_told_to_use_a_guard(folder):
    Path("my.py").write_text(f"{SOURCE}\nimport gnnbench\ngnnbench.plan('digits-node', models='./my.py:Conv')")
    with pytest.raises(InputError, match="__main__"):
        rows("./my.py:Conv")


def test_a_layer_is_searched_as_a_built_in_one(folder):
    for task in ("node", "graph", "link"):
        users, built_in = (variant(model, benchmark=f"digits-{task}") for model in ("./my.py:Conv", "gcn"))
        assert (users.architectures, users.dimensions) == (built_in.architectures, built_in.dimensions)
    assert variant("pyg:SAGEConv").recipe["stem"]  # Without a stem it would make sparse features dense.
    assert variant("pyg:EGConv").recipe["head"] == "linear"  # Its heads cannot share seven classes.


def test_a_class_declares_its_search_space(folder, notebook):
    declared = variant("./my.py:Net")
    assert declared.dimensions.keys() == {"lr", "weight_decay", "dropout", "width", "slope"}
    assert (declared.dimensions["width"], declared.dimensions["slope"]) == ((4, 8), Range(low=0.0, high=0.5))
    assert (declared.recipe["width"], declared.recipe["slope"]) == (4, 0.1)
    assert variant(partial(notebook.Net, width=2, dropout=0.1)).dimensions.keys() == {"lr", "weight_decay", "slope"}


def test_an_entry_overrides_it_from_python_or_a_suite(folder, monkeypatch):
    entry = {"model": "./my.py:Net", "name": "wide", "params": {"dropout": 0.1}, "space": {"width": [16, 32]}}
    Path("suite.yaml").write_text(f"benchmarks: [digits-node]\nmodels: [{entry}]")
    (direct,) = rows(entry)
    monkeypatch.chdir("/")
    (listed,) = rows(benchmark=folder / "suite.yaml")
    assert (listed.record.key, listed.record.model) == (direct.record.key, "wide")
    assert listed.experiment.variant.dimensions["width"] == (16, 32)
    assert "dropout" not in listed.experiment.variant.dimensions


def test_several_set_values_give_a_row_each_and_reach_the_constructor():
    found = rows("pyg:ChebConv", "gcn", set={"K": [1, 2], "ChebConv.hidden": 8})
    assert [row.record.model for row in found] == ["ChebConv[K=1,hidden=8]", "ChebConv[K=2,hidden=8]", "gcn"]
    assert losses(found[0].experiment.model, K=1) != losses(found[1].experiment.model, K=2)


def test_a_layers_own_dropout_has_a_prefix():
    (row,) = rows("pyg:GATConv", set={"layer_dropout": 0.4, "dropout": 0.1, "heads": 2})
    with row.experiment.model.loaded():
        module = row.experiment.model.build(row.experiment.evaluator.problem.shape, row.experiment.variant.recipe)
    assert (module.blocks[0].conv.layer.dropout, module.dropout.rate.item()) == (0.4, pytest.approx(0.1))


@pytest.mark.parametrize(
    ("imports", "helper"),
    [
        ("from helper import SCALE", "helper.py"),
        ("from tools.helper import SCALE", "tools/helper.py"),
        ("import sys; sys.path.append('tools'); from helper import SCALE", "tools/helper.py"),
    ],
)
def test_editing_an_imported_module_changes_identity_and_numbers(folder, imports, helper):
    Path("tools").mkdir()
    Path("my.py").write_text(SOURCE.replace("SCALE = 1.0", imports))
    Path(helper).write_text("SCALE = 1.0")
    before = model_of("./my.py:Conv")
    expected = losses(before)
    Path("unrelated.py").write_text("SCALE = 3.0")
    assert model_of("./my.py:Conv").digest == before.digest
    Path(helper).write_text("SCALE = 2.0")
    after = model_of("./my.py:Conv")
    assert after.digest != before.digest
    assert losses(after) != expected
    assert losses(before) == expected  # A running job keeps the code that it started with.


def test_a_notebooks_identity_follows_what_the_class_uses(notebook):
    before = model_of(notebook.Conv)
    notebook.lin = "only an attribute has this name"
    notebook.Conv(2, 2)
    assert model_of(notebook.Conv).digest == before.digest
    notebook.SCALE = 2.0
    assert notebook.Conv(2, 2).message(torch.ones(1)) == 2  # Resolving has left the user's class alone.
    after = model_of(notebook.Conv)
    assert after.digest != before.digest
    assert losses(after) != losses(before)


def test_a_notebooks_late_import_counts(folder, notebook, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    exec(
        "def build(in_channels, out_channels):\n import my\n return my.Conv(in_channels, out_channels)", vars(notebook)
    )
    before = model_of(notebook.build)
    Path("my.py").write_text(SOURCE.replace("SCALE = 1.0", "SCALE = 2.0"))
    after = model_of(notebook.build)
    assert after.digest != before.digest
    assert losses(after) != losses(before)


def test_unlike_values_have_unlike_descriptions():
    values = [
        math.sin,
        math.sinh,
        np.exp,
        np.expm1,
        torch.tan,
        torch.tanh,
        1,
        1.0,
        True,
        torch.ones(2),
        torch.ones(2, 1),
    ]
    values += [torch.ones(()), torch.ones(2).bfloat16(), collections.deque([1]), collections.deque([2]), np.zeros(1)]
    assert len({repr(describe(value)) for value in values}) == len(values)


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("SCALE = 1.0", "SCALE = 1 / 0", "SCALE = 1 / 0"),
        ("SCALE = 1.0", "raise SystemExit(3)", "raise SystemExit(3)"),
        ('aggr="mean"', 'aggr="meen"', 'aggr="meen"'),
        ("SCALE = 1.0", "SCALE = = 1", "line 8"),
    ],
)
def test_code_that_cannot_be_built_fails_with_its_own_lines(folder, old, new, line):
    Path("my.py").write_text(SOURCE.replace(old, new))
    error = resolve("./my.py:Conv", Path(), {}).error
    assert line in error
    assert "my.py" in error
    assert "gnnbench" not in error.replace(str(folder), "")
