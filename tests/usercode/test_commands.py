"""Users' models through `gnnbench.run`, `gnnbench run` and `gnnbench check`."""

import subprocess
import sys
from pathlib import Path

import pytest
from own_models import TRAPS
from trials import commits, rings
from typer.testing import CliRunner

import gnnbench
from gnnbench.checking import check
from gnnbench.cli import app
from gnnbench.models.registry import MODELS

FAULTY = """
import torch
from torch_geometric.nn import GCNConv

class Fine(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv, self.steps = GCNConv(in_channels, out_channels), 0

    def forward(self, x, edge_index):
        return self.conv(x, edge_index)

class Unbuilt(Fine):
    def __init__(self, in_channels, out_channels):
        self.conv = GCNConv(in_channels, out_channels)

class Crashes(Fine):
    def forward(self, x, edge_index):
        return self.conv(x[:, 1:], edge_index)

class Late(Fine):
    def forward(self, x, edge_index):
        self.steps += self.training
        assert self.steps < 5, "too late"
        return self.conv(x, edge_index)

class Misshapen(Fine):
    def forward(self, x, edge_index):
        return self.conv(x, edge_index)[:, :1]

class Ordered(Fine):
    def forward(self, x, edge_index):
        return self.conv(x.cumsum(0), edge_index)

class Idle(Fine):
    def forward(self, x, edge_index):
        return self.conv.lin(x) / torch.bincount(edge_index[1], minlength=len(x))[:, None]

class OneLogit(Fine):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, 1)
"""
SCRIPT = """
import gnnbench, torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

SCALE = {"one", "set"}

class Conv(MessagePassing):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.lin = torch.nn.Linear(in_channels, out_channels)

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=self.lin(x))

    def message(self, x_j: "Tensor") -> "Tensor":
        return x_j / len(SCALE)

Conv(2, 2)
results = gnnbench.run("rings.yaml", models=[Conv], trials=2, seeds=2, workers=2, pack=2, mlflow=False, out="out")
print(*results.leaderboard()["status"])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my.py").write_text(FAULTY)
    rings(tmp_path)


def invoke(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_faulty_models_show_their_own_lines_and_the_others_go_on():
    Path("broken.py").write_text("import no_such_library")
    models = ",".join(f"./my.py:{name}" for name in ("Unbuilt", "Crashes", "Late", "Misshapen", "Fine"))
    result = invoke(f"run rings.yaml --models ./broken.py:Net,{models},gcn --trials 0 --pack 3 --no-mlflow --out out")
    board = gnnbench.load("out").leaderboard().set_index("model")
    assert result.exit_code == 1
    assert set(board.index[board["status"] == "ok"]) == {"Fine", "gcn"}
    lines = {"Net": "import no_such_library", "Unbuilt": "self.conv = GCNConv(", "Crashes": "x[:, 1:]"}
    for name, line in (lines | {"Late": "assert self.steps < 5", "Misshapen": "[60, 3]"}).items():
        assert line in board.loc[name, "reason"]
        assert "site-packages" not in board.loc[name, "reason"]
        assert line in result.stderr


def test_adding_a_model_reuses_results_and_editing_one_never_does():
    def trained(*models):
        before = commits(Path("out"))
        assert gnnbench.run("rings.yaml", models=models, trials=0, seeds=1, out="out", mlflow=False).complete
        return len(commits(Path("out")) - before)

    assert [trained("./my.py:Fine"), trained("./my.py:Fine", "gcn"), trained("./my.py:Fine", "gcn")] == [2, 2, 0]
    Path("my.py").write_text(FAULTY.replace("out_channels), 0", "out_channels, improved=True), 0"))
    assert trained("./my.py:Fine", "gcn") == 2


@pytest.mark.slow
def test_a_script_with_no_guard_runs_on_two_workers_and_resumes_as_a_notebook_would():
    Path("script.py").write_text(SCRIPT)
    seen = []
    for arguments in (["script.py"], ["-c", SCRIPT]):
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
        assert done.stdout == "ok\n", done.stderr
        seen.append(commits(Path("out")))
    assert seen[0] == seen[1] != set()


def remarks(model, task, **assignments):
    return {finding.subject: (finding.level, finding.text) for finding in check(model, assignments, [task])}


@pytest.mark.parametrize(
    ("model", "task", "subject", "level", "text"),
    [
        ("./my.py:Fine", "node", "shapes", "ok", "[9, 3] for 9 nodes, with 123 parameters"),
        ("./my.py:Fine", "link", "path", "ok", "packed"),
        ("./my.py:Fine", "graph", "skipped", "note", "takes no `batch`"),
        ("./my.py:Late", "node", "path", "ok", "alone: it keeps state in `steps`"),
        ("./my.py:Ordered", "node", "permutation", "note", "changes its outputs"),
        ("./my.py:Idle", "node", "gradients", "note", "conv.bias"),
        ("./my.py:Idle", "node", "isolated nodes", "note", "NaN"),
        ("./my.py:OneLogit", "node", "data", "note", "only with two classes"),
        ("./my.py:Crashes", "node", "training", "problem", "x[:, 1:]"),
        ("./my.py:Unbuilt", "node", "building", "problem", "line 15"),
        (f"{TRAPS}:MaximumLayer", "graph", "leakage", "note", "depends on the others"),
        (f"{TRAPS}:Normed", "graph", "leakage", "ok", "does not depend"),
        (f"{TRAPS}:CachingLayer", "graph", "training", "problem", "the graph that it saw before"),
        ("pyg:ChebConv", "node", "refused", "problem", "ChebConv.K=VALUE"),
    ],
)
def test_check_finds_each_fault(model, task, subject, level, text):
    found = remarks(model, task)[subject]
    assert found[0] == level
    assert text in found[1]


@pytest.mark.parametrize("name", [name for name in MODELS if name != "rgcn"])  # The sample graphs have no types.
def test_built_in_models_pass(name):
    found = remarks(name, MODELS[name].tasks[len(name) % len(MODELS[name].tasks)])
    assert {level for level, _ in found.values()} == {"ok"}, found


def test_checks_exit_code_and_rows():
    result = invoke("check pyg:ChebConv --set K=1,2 --task node")
    assert result.exit_code == 0
    assert [line for line in result.stdout.splitlines() if line[0] != " "] == [
        f"ChebConv[K={k}], node task" for k in "12"
    ]
    assert invoke("check ./my.py:Crashes --task link").exit_code == 1
    assert invoke("check ./my.py:Fine --task graph").exit_code == 1
    with pytest.raises(gnnbench.InputError, match="Did you mean 'hidden'"):
        invoke("check gcn --set hiden=3")
