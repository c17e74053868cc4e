"""A user's model is trained as it is written, or refused, and it changes nothing for the other models."""

import os
import sqlite3
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
import torch
import toys
import trials
from own_models import model_of, plan, train
from torch_geometric.data import Data

import gnnbench
from gnnbench.checking import check
from gnnbench.errors import InputError
from gnnbench.planning.experiments import resolve_rows
from gnnbench.planning.requests import expand
from gnnbench.spec.settings import Budget

SOURCE = """
import json, os, pathlib, runpy, importlib.util
import numpy as np, torch, torch.nn.functional as F
from torch_geometric.nn import GCNConv, SuperGATConv
{top}
class Net(torch.nn.Module):
    def __init__(self, {arguments}):
        super().__init__()
        self.conv, self.scale = GCNConv(in_channels, out_channels), 1
        {built}

    def forward(self, x, edge_index{inputs}):
        {called}
        out = self.conv(x, edge_index) * self.scale
        return {returned}

    {method}
"""
BLANK = {"arguments": "in_channels, out_channels", "returned": "out"}
PLACES = ("top", "built", "called")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(**parts):
    Path("my.py").write_text(SOURCE.format_map(dict.fromkeys((*PLACES, "inputs", "method"), "") | BLANK | parts))
    return "./my.py:Net"


def outcome(model, **changes):
    return train(plan(model, "node", runs=1, **changes))[0][0]


def rows(model, benchmark="digits-node", **settings):
    flags = Budget.parse({"models": [model], "trials": 0} | settings)
    return resolve_rows(expand([benchmark], flags), flags, None)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "reader",
    [
        "exec(open('held.py').read())",
        "np.loadtxt('held.py', str)",
        "runpy.run_path('held.py')",
        "s = importlib.util.spec_from_file_location('h', 'held.py'); s.loader.exec_module(type(os)('h'))",
    ],
)
def test_a_file_that_the_model_reads_is_part_of_its_identity(place, reader):
    Path("held.py").write_text("SCALE = 1")
    given = written(**{place: reader})
    before = model_of(given)
    assert (outcome(before).reason, model_of(given).digest) == ("", before.digest)
    Path("held.py").write_text("SCALE = 20")
    assert not model_of(given).had_digest(before.digest)
    assert "held.py, which has changed" in outcome(before).reason


@pytest.mark.parametrize("place", ["built", "called"])
@pytest.mark.parametrize(
    ("reader", "write"),
    [
        (
            "pq.read_table(pathlib.Path('held' + '.parquet'))",
            lambda n: pd.DataFrame({"n": [n]}).to_parquet("held.parquet"),
        ),
        ("sqlite3.connect('held.db').close()", lambda n: sqlite3.connect("held.db").execute(f"create table t{n} (a)")),
    ],
)
def test_a_file_that_a_library_opens_without_python_is_part_of_its_identity(place, reader, write):
    write(1)
    before = model_of(given := written(top="import sqlite3, pyarrow.parquet as pq", **{place: reader}))
    assert (outcome(before).reason, model_of(given).digest) == ("", before.digest)
    write(2)
    assert model_of(given).digest != before.digest


def test_an_edited_config_gives_a_new_score_and_each_row_has_only_its_own_file():
    given = written(arguments="in_channels, out_channels, config=None", built="self.scale = json.load(open(config))")

    def losses():
        settings = {"set": {"config": ["a.json", "b.json"]}, "trials": 0, "seeds": 1, "folds": 1, "mlflow": False}
        return gnnbench.run(trials.rings(Path()), models=given, **settings).runs.set_index("model")["val_loss"]

    Path("a.json").write_text("1"), Path("b.json").write_text("2")
    before = losses()
    assert gnnbench.verify().table["identical"].tolist() == [1, 1]
    Path("b.json").write_text("3")
    assert (losses() == before).tolist() == [True, False]
    assert len(trials.commits(Path("gnnbench-out"))) == 3


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "writer",
    [
        "print(os.urandom(4), file=open('log', 'a'), flush=True); open('log').read()",
        "pathlib.Path('scratch').write_bytes(os.urandom(4)); open('scratch', 'rb').read()",
        "torch.save(os.urandom(4), 'scratch'); torch.load('scratch', weights_only=False)",
        "os.path.exists('cache') or torch.save(os.urandom(4), 'cache'); torch.load('cache', weights_only=False)",
    ],
)
def test_a_file_that_the_model_writes_does_not_retrain_it(place, writer):
    first = model_of(given := written(**{place: writer}))
    assert outcome(first).reason == ""
    assert model_of(given).digest == first.digest


def test_a_file_that_only_training_reads_is_refused_unless_it_is_the_models_own_cache():
    reader = "name = f'{len(x)}.pt'; os.path.exists(name) or torch.save(1, name); torch.load(name)"
    model = model_of(written(called=reader))
    torch.save(2, "40.pt")
    assert "40.pt in training" in outcome(model).reason
    Path("40.pt").unlink()
    assert [outcome(model).reason, outcome(model).reason] == ["", ""]


def settings_now():
    backends = torch.backends
    return [
        *(torch.get_default_dtype(), torch.get_float32_matmul_precision(), backends.mkldnn.matmul.fp32_precision),
        *(backends.mkldnn.enabled, backends.cudnn.benchmark, backends.cudnn.allow_tf32, torch.get_num_threads()),
        *(torch.are_deterministic_algorithms_enabled(), torch.is_anomaly_enabled(), torch.is_autocast_enabled("cpu")),
        *(np.geterr(), dict(os.environ), Path.cwd(), torch.tensor(1e-30).mul(1e-10).item(), torch.is_grad_enabled()),
        torch.nn.Identity()(1),
    ]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "setting",
    [
        "torch.set_float32_matmul_precision('medium'); torch.set_default_dtype(torch.float64)",
        "torch.backends.mkldnn.matmul.fp32_precision = 'bf16'; torch.backends.cudnn.conv.fp32_precision = 'tf32'",
        "b = torch.backends; b.mkldnn.enabled = False; b.cudnn.benchmark = b.cudnn.allow_tf32 = True",
        "torch.set_num_threads(2); torch.set_flush_denormal(False); torch.use_deterministic_algorithms(True)",
        "torch.set_anomaly_enabled(True); torch.set_autocast_enabled('cpu', True); torch.set_grad_enabled(False)",
        "np.seterr(all='raise'); os.environ['MINE'] = '1'; os.chdir('/')",
        "F.relu = torch.tanh; torch.nn.ReLU.forward = lambda self, x: -x; torch.nn.Identity.__call__ = lambda *_: 0",
        "GCNConv.reset_parameters = lambda self: None; torch.Tensor.lerp_ = lambda self, *_: self",
        "torch.nn.modules.module.register_module_forward_hook(lambda module, given, out: 2 * out)",
    ],
)
def test_no_global_setting_outlives_the_users_run(place, setting):
    baseline = toys.plan("gcn", "node", [{}])
    expected, before = train(baseline)[0][0].curves, settings_now()
    model = model_of(written(**{place: setting}))
    assert settings_now() == before
    outcome(model)
    assert settings_now() == before
    np.testing.assert_array_equal(train(baseline)[0][0].curves, expected)


DECODER = "def decode(self, z, pairs): return (z[pairs[0]] {} z[pairs[1]]).sum(-1)"


@pytest.mark.parametrize(
    ("task", "parts", "named"),
    [
        ("link", {"method": "def decode(self, z): return z @ z.T"}, "decode"),
        ("link", {"built": "self.predictor = torch.nn.Linear(out_channels, 1)"}, "predictor"),
        ("node", {"method": "def loss(self, z1, z2): return (z1 - z2).square().mean()"}, "loss"),
        ("node", {"method": "def pretrain(self, data): ..."}, "pretrain"),
        ("node", {"method": "def fit(self, x, adj, labels): ..."}, "fit"),
        ("node", {"built": "self.criterion = torch.nn.MultiMarginLoss()"}, "criterion"),
        ("link", {"method": "def kl_loss(self): return self.conv.bias.sum()"}, "kl_loss"),
        ("node", {"method": "def configure_optimizers(self): ..."}, "configure_optimizers"),
        ("node", {"called": "self.aux_loss = self.conv.bias.sum()"}, "aux_loss"),
        ("node", {"inputs": ", pe=None"}, "pe"),
        ("node", {"built": "self.conv = SuperGATConv(in_channels, out_channels)"}, "get_attention_loss = None"),
    ],
)
def test_a_part_that_would_go_unused_is_refused_by_name(task, parts, named):
    with pytest.raises(InputError, match=f"`{named}`"):
        rows(written(**parts), f"digits-{task}")
    assert [(finding.level, finding.subject) for finding in check("./my.py:Net", {}, [task])] == [
        ("problem", "refused")
    ]


@pytest.mark.parametrize(
    ("task", "parts"),
    [
        ("link", {"method": DECODER.format("*")}),
        ("node", {"method": DECODER.format("-")}),
        ("link", {"method": "def decode(self, z): return z.tanh()", "returned": "self.decode(out)"}),
        ("node", {"method": "def loss(self, out, y): return F.nll_loss(out, y)", "returned": "out.log_softmax(1)"}),
        ("node", {"built": "self.criterion = torch.nn.CrossEntropyLoss()"}),
        ("link", {"built": "self.loss_fn = torch.nn.BCEWithLogitsLoss()"}),
        ("node", {"method": "loss = None"}),
        ("node", {"inputs": ", edge_attr=None, size=None, return_attention_weights=None, verbose=False"}),
    ],
)
def test_a_part_that_changes_nothing_is_accepted(task, parts):
    assert rows(written(**parts), f"digits-{task}")[0].record.state == "running"


def test_of_pygs_layers_only_the_one_with_a_loss_of_its_own_is_refused():
    assert all(rows(f"pyg:{name}Conv")[0].experiment for name in ("FiLM", "GAT", "Hypergraph"))
    with pytest.raises(InputError, match="get_attention_loss"):
        rows("pyg:SuperGATConv")


def test_a_softmax_is_not_applied_twice():
    plain, squashed = (outcome(model_of(written(returned=end))) for end in ("out", "out.softmax(1)"))
    np.testing.assert_allclose(squashed.curves, plain.curves, rtol=1e-4)
    hidden = outcome(model_of(written(returned="out.softmax(1)", called="assert len(x) == 40")))
    assert "second softmax" in hidden.reason


def test_a_sigmoid_is_not_applied_twice_to_several_labels():
    def curves(end):
        pack, (problem, splits) = plan(model_of(written(returned=end)), "node", runs=1), toys.toy("node", "roc_auc", 2)
        return train(replace(pack, problem=problem, runs=[replace(pack.runs[0], split=splits[0])]))[0][0].curves

    np.testing.assert_allclose(curves("out.sigmoid()"), curves("out"), rtol=1e-4)


@pytest.mark.parametrize("returned", ["out[:, :1]", "out[:, 0]", "out[:, :1].sigmoid().squeeze(1)"])
def test_one_logit_serves_two_classes(returned):
    x = torch.randn(90, 2, generator=torch.Generator().manual_seed(0))
    data = gnnbench.from_pyg(Data(x, torch.tensor([[0], [1]]), y=(x[:, 0] > 0).long()), folds=2)
    settings = {"trials": 0, "seeds": 1, "epochs": 40, "set": {"lr": 0.2}, "mlflow": False}
    results = gnnbench.run(data, models=written(returned=returned), **settings)
    assert results.leaderboard()["mean"][0] > 0.85 and results.runs["val_loss"].max() < 0.4


def test_the_test_uses_the_plain_attributes_of_the_best_epoch():
    spoiler = "self.steps = getattr(self, 'steps', 0) + self.training; self.scale = -{} if self.steps > 2 else 1"
    one, other = (outcome(model_of(written(called=spoiler.format(size)))) for size in (100, 200))
    assert one.best_epoch == other.best_epoch <= 2
    np.testing.assert_array_equal(one.predictions, other.predictions)


def test_a_script_that_parses_arguments_gets_its_defaults(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["gnnbench", "run", "--epochs", "3"])
    top = "import argparse; p = argparse.ArgumentParser(); p.add_argument('--epochs'); assert not p.parse_args().epochs"
    assert outcome(model_of(written(top=top))).status == "ok"


def test_an_error_in_a_class_from_python_shows_its_file_and_line(monkeypatch):
    written(called="1 / 0")
    monkeypatch.setitem(sys.modules, "__main__", main := ModuleType("__main__"))
    exec(compile(Path("my.py").read_text(), "my.py", "exec"), vars(main))
    assert 'File "my.py", line 13, in forward: 1 / 0' in outcome(model_of(main.Net)).reason


def test_the_widths_are_found_among_similar_names():
    built = "assert out_heads == 1"
    alias = "num_features, out_heads=1, num_classes=7"
    Path("my.py").write_text(
        Path(written(arguments=alias, built=built).partition(":")[0])
        .read_text()
        .replace("GCNConv(in_channels, out_channels)", "GCNConv(num_features, num_classes)")
    )
    assert outcome(model_of("./my.py:Net")).status == "ok"
    with pytest.raises(InputError, match="'out_dim' and 'num_classes'"):
        rows(written(arguments="in_dim, out_dim=64, num_classes=7"))


def test_an_argument_whose_default_is_none_can_be_set_or_searched():
    given = written(arguments="in_channels, out_channels, heads=None", built="self.scale = 1 * heads")
    assert outcome(rows(given, set={"heads": 2})[0].experiment.model, heads=2).status == "ok"
    assert rows({"model": given, "space": {"heads": [3, 4]}})[0].experiment.variant.recipe["heads"] == 3
