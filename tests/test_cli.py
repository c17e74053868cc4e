"""The command line, in this process where its exit code and streams allow."""

import io
import json
import os
import subprocess
import sys
from contextlib import nullcontext

import pandas as pd
import pytest
import torch
import trials

from gnnbench import cli

TINY = "digits-node --trials 0 --seeds 1 --epochs 2 --no-mlflow --out out"


@pytest.fixture
def gnnbench(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)

    def call(line):
        monkeypatch.setattr(sys, "argv", ["gnnbench", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return call


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("coraa", "Did you mean 'cora'"),
        ("--models gcnn", "Did you mean 'gcn'"),
        ("--models ./none.py:Net", "No file"),
        ("--set hiden=3", "Did you mean 'hidden'"),
        ("--set gnc.hidden=3", "Unknown model"),
        ("--models gcn --set heads=2", "heads"),
        ("--set pooling=max", "pooling"),
        ("--set epochs=5", "Use --epochs"),
        ("--set trials=5", "Use --trials"),
        ("--set hidden=8,lr=0.1", "its own --set"),
        ("--set hidden=8 lr=0.1", "its own --set"),
        ("--models gcn mlp", "--models gcn,mlp"),
        ("--models ChebConv", "pyg:ChebConv"),
        ("cora,enzymes", "separated by spaces"),
        ("suite", "Did you mean suite.yaml"),
        ("file", "gnnbench new"),
        ("placed.yaml", "as --data"),
        ("--set dropout=1.5", "dropout: should be less than 1"),
        ("--set lr=nan", "lr: should be a finite number"),
        ("--set lr=fast", "lr: should be a valid number"),
        ("--set hidden=true", "hidden: should be a valid integer"),
        ("--set hidden=2.5", "hidden: should be a valid integer"),
        ("--set norm=group", "'none', 'batch' or 'layer'"),
        ("--set hidden", "KEY=VALUE"),
        ("--set lr_step=5", "needs schedule=step"),
        ("--models gat --set hidden=20", "multiple of heads=8"),
        ("--models cn", "it is for link tasks"),
        ("--trials -1", "trials: should be greater than or equal to 0"),
        ("--folds 10", "only 3 folds, and --folds 10 makes none"),
        ("--timeout 0", "timeout: should be greater than 0"),
        ("--seeds 0", "seeds: should be greater than or equal to 1"),
        ("--device tpu", "Use auto, cpu, cuda"),
        ("--data nowhere", "does not exist"),
        ("--tracking-uri sqlite:///x.db", "contradicts"),
        ("--out file/out", "Cannot write to file/out"),
        ("suite.yaml", "Did you mean 'trials'"),
        ("renamed.yaml", "its own `name`"),
        ("cora --data .", "Cora/raw"),
        pytest.param(
            "--device cuda", "--device cpu", marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has a GPU")
        ),
    ],
)
def test_bad_input_gets_one_message_and_exit_code_2_before_any_training(arguments, message, gnnbench, tmp_path):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "suite.yaml").write_text("benchmarks: [digits-node]\ntrails: 3\n")
    (tmp_path / "placed.yaml").write_text("benchmarks: [digits-node]\ndata: raw\n")
    (tmp_path / "renamed.yaml").write_text("benchmarks: [digits-node]\nmodels: [{model: gcn, params: {epochs: 1}}]")
    code, out, err = gnnbench(f"run {TINY} {arguments}")
    assert (code, out) == (2, "")
    assert message in err and err.count("Error:") == 1 and "Traceback" not in err
    assert not (tmp_path / "out").exists()


def test_run_prints_a_leaderboard_that_report_repeats(gnnbench):
    code, out, err = gnnbench(f"run {TINY} --models mlp,gcn --set gcn.hidden=8,16")
    assert code == 0 and "gcn[hidden=8]" in out and "report.html" in err
    board = pd.read_csv(io.StringIO(gnnbench("report out --format csv")[1]))
    assert set(board["model"]) == {"mlp", "gcn[hidden=8]", "gcn[hidden=16]"} and set(board["n"]) == {3}


def test_a_result_with_no_score_exits_1_with_the_cause(gnnbench):
    code, _, err = gnnbench(f"run {TINY} --models gcn --set lr=1e30")
    assert code == 1 and "non-finite" in err


def test_flags_win_over_a_suite_which_runs_what_it_has_data_for(gnnbench, tmp_path):
    entries = "[cora, {benchmark: digits-node, epochs: 3, seeds: 5}]"
    (tmp_path / "suite.yaml").write_text(
        f"benchmarks: {entries}\nmodels: [gcn]\ntrials: 0\nset: {{hidden: 4}}\nepochs: 9"
    )
    code, out, _ = gnnbench("run suite.yaml --seeds 1 --set hidden=8 --data . --no-mlflow --out out")
    assert code == 1 and "missing data" in out
    runs = pd.read_csv(io.StringIO(gnnbench("report out --runs --format csv")[1]))
    assert runs["epochs"].tolist() == [3] * 3 and json.loads(runs["params"][0])["hidden"] == 8


def test_a_dry_run_counts_runs_and_packs_and_writes_nothing(gnnbench, tmp_path):
    code, out, _ = gnnbench("run digits-node --models gcn,mlp --trials 0 --seeds 4 --pack 6 --dry-run --out out")
    assert code == 0 and "24 runs in 4 packs" in out and not (tmp_path / "out").exists()


def test_a_dry_run_says_why_a_model_will_not_run(gnnbench, tmp_path):
    (tmp_path / "broken.py").write_text("class Net(\n")
    code, _, err = gnnbench("run digits-node --models gcn,cn,./broken.py:Net --dry-run")
    assert code == 1 and "SyntaxError" in err and "for link tasks" in err


def test_folds_limit_the_benchmarks_that_have_as_many_and_the_others_get_a_note(gnnbench, tmp_path):
    code, _, err = gnnbench(f"run digits-node {trials.rings(tmp_path)} --models gcn --folds 3 --dry-run")
    assert code == 0 and "rings has only 2 folds" in err
    assert "folds" not in gnnbench("run digits-node --models gcn --folds 3 --dry-run")[2]


def test_run_explains_its_wait_for_mlflow_and_suggests_a_command_that_can_be_pasted(gnnbench, monkeypatch):
    monkeypatch.setattr("gnnbench.mirror.mirroring", lambda *_: nullcontext())
    err = gnnbench(f"run {TINY} --models mlp --mlflow --out a&b")[2]
    assert "Bringing MLflow up to date" in err and "gnnbench ui 'a&b'" in err


def test_help_cuts_no_summary_short(gnnbench):
    assert "..." not in gnnbench("--help")[1].partition("Commands:")[2]


def test_output_survives_an_encoding_that_lacks_a_letter():
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([sys.executable, "-m", "gnnbench", "list"], env=environment, capture_output=True)
    assert done.returncode == 0 and b"resource allocation" in done.stdout


def test_describe_gives_the_counts(gnnbench):
    facts = json.loads(gnnbench("describe digits-node --json")[1])
    assert [facts[key] for key in ("task", "graphs", "nodes", "features", "classes", "folds")] == [
        "node",
        1,
        1797,
        64,
        10,
        3,
    ]
    assert "1,797" in gnnbench("describe digits-node")[1]


@pytest.mark.parametrize("suite", ["demo", "quick", "standard", "papers"])
def test_every_suite_resolves(suite, gnnbench):
    code, out, _ = gnnbench(f"run {suite} --data . --dry-run")
    assert code == 0 and "runs in" in out


def test_help_list_and_report_import_no_torch_and_a_run_without_mlflow_no_mlflow(gnnbench, tmp_path):
    def imported(line):
        command = [sys.executable, "-X", "importtime", "-m", "gnnbench", *line.split()]
        trace = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return {row.rpartition("|")[2].strip() for row in trace.splitlines()}

    assert "mlflow" not in imported(f"run {TINY} --models mlp")
    assert "torch" not in imported("report out")
    assert not {"torch", "pandas"} & (imported("--help") | imported("list"))
