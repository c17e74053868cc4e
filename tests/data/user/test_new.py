from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from gnnbench.commands.new import new
from gnnbench.data.prepare import prepare
from gnnbench.errors import InputError
from gnnbench.spec.catalog import load_benchmark, read_yaml

ROWS = np.arange(40)
TABLES = "--edges data/edges.csv --nodes data/nodes.csv"


def run(line):
    app = typer.Typer()
    app.command()(new)
    return CliRunner().invoke(app, line, catch_exceptions=False).stdout


def data_digest(file):
    return prepare(load_benchmark(file), None).data_digest


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project/data").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    pd.DataFrame({"source": ROWS, "target": np.roll(ROWS, 1)}).to_csv("data/edges.csv", index=False)
    nodes = pd.DataFrame({"id": ROWS, "no": ["b"] * 36 + ["a"] * 3 + [""], "size": ROWS % 7 / 2, "code": ROWS % 3})
    nodes.to_csv("data/nodes.csv", index=False)


def test_it_says_what_it_understood_and_the_file_moves_with_its_data(tmp_path, monkeypatch):
    said = run(f"specs/my.yaml {TABLES} --label no --categorical code")
    for part in (
        "label: 'no'",
        "40 nodes, 80 directed edges",
        "a (3), b (36)",
        "Too rare:   a (3)",
        "the metric roc_auc",
    ):
        assert part in said
    monkeypatch.chdir(tmp_path)
    Path("project").rename("moved")
    benchmark = load_benchmark("moved/specs/my.yaml")
    prepared = prepare(benchmark, None)
    assert (benchmark.name, benchmark.task, benchmark.metric) == ("my", "node", "accuracy")
    assert benchmark.features.scaling == "standard"
    assert (len(prepared.folds), prepared.dataset.graphs.x.shape) == (10, (40, 4))


@pytest.mark.parametrize(
    ("options", "task", "metric", "folds"),
    [
        (f"{TABLES} --label size --ignore no,code", "node", "mae", 10),
        (f"{TABLES} --label code --metric rmse --folds 4", "node", "rmse", 4),
        ("--edges data/edges.csv", "link", "roc_auc", 10),
        ("--npz data/g.npz", "node", "accuracy", 1),
        ("--npz data/g.npz --folds 5 --metric roc_auc", "node", "roc_auc", 5),
        ("--npz data/g.npz --task link --folds 2", "link", "roc_auc", 2),
        ("--tu data --no-grouped", "graph", "accuracy", 10),
    ],
)
def test_defaults(options, task, metric, folds):
    masks = {f"{part}_mask": rest == ROWS % 3 for rest, part in enumerate(("train", "val", "test"))}
    np.savez("data/g.npz", edges=np.c_[ROWS, np.roll(ROWS, 1)], node_labels=ROWS % 2, **masks)
    for name, values in {"A": [[1, 2]], "graph_indicator": np.repeat(ROWS + 1, 2), "graph_labels": ROWS % 2}.items():
        np.savetxt(f"data/T_{name}.txt", values, "%d", ", ")
    run(f"my.yaml {options}")
    benchmark = load_benchmark("my.yaml")
    assert (benchmark.task, benchmark.metric, len(prepare(benchmark, None).folds)) == (task, metric, folds)


def test_the_file_records_every_role_so_that_later_columns_change_nothing():
    nodes = pd.read_csv("data/nodes.csv").assign(kind=np.array(["x", "y"])[ROWS % 2], **{"1e3": ROWS % 5})
    nodes.to_csv("data/nodes.csv", index=False)
    run(f"my.yaml {TABLES} --label no")
    assert read_yaml(Path("my.yaml"))["data"] == {
        **{"source": "tables", "edges": "data/edges.csv", "nodes": "data/nodes.csv", "guess": False},
        **{"edge_source": "source", "edge_target": "target", "id": "id", "label": "no"},
        **{"features": ["size", "code", "kind", "1e3"], "categorical": ["kind"]},
    }
    Path("open.yaml").write_text(
        "{task: node, metric: accuracy, protocol: {kind: cv},"
        " data: {source: tables, edges: data/edges.csv, nodes: data/nodes.csv, label: 'no'}}"
    )
    before = data_digest("my.yaml")
    assert data_digest("open.yaml") == before

    nodes.assign(split="unknown", extra=ROWS % 4).to_csv("data/nodes.csv", index=False)
    pd.read_csv("data/edges.csv").assign(weight=ROWS).to_csv("data/edges.csv", index=False)
    assert data_digest("my.yaml") == before
    with pytest.raises(InputError, match="is not train, val, test"):
        data_digest("open.yaml")


def test_a_recorded_role_is_never_silently_overruled():
    run(f"my.yaml {TABLES} --label no")
    Path("edited.yaml").write_text(Path("my.yaml").read_text().replace("  guess:", "  ignore: [size]\n  guess:"))
    with pytest.raises(InputError, match="'size' cannot be both ignored and numeric features"):
        data_digest("edited.yaml")
    pd.read_csv("data/nodes.csv").assign(size="large").to_csv("data/nodes.csv", index=False)
    with pytest.raises(InputError, match=r"'size' holds categories, but .* takes it for numbers"):
        data_digest("my.yaml")


def test_a_different_file_is_kept_unless_forced():
    run("my.yaml --edges data/edges.csv")
    run("my.yaml --edges data/edges.csv")
    Path("my.yaml").write_text("mine")
    with pytest.raises(InputError, match="exists and differs"):
        run("my.yaml --edges data/edges.csv")
    assert Path("my.yaml").read_text() == "mine"
    run("my.yaml --edges data/edges.csv --force")
    assert load_benchmark("my.yaml").task == "link"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("my.yaml", "exactly one of"),
        ("my.yaml --tu data --npz g.npz", "exactly one of"),
        ("data/edges.csv --edges data/edges.csv --force", "should end in .yaml"),
        ("my.yaml --npz g.npz --source a", "--source is for --edges"),
        ("my.yaml --edges data/edges.csv --grouped", "have no effect here"),
        ("my.yaml --npz g.npz", "g.npz is not a file"),
        ("my.yaml --tu data --task node", "its task is graph"),
        ("my.yaml --edges data/edges.csv --task links", "Did you mean 'link'"),
        (f"my.yaml {TABLES}", "Name the label column"),
        (f"my.yaml {TABLES} --label size --metric rsme", "Did you mean 'rmse'"),
        (f"my.yaml {TABLES} --label no --metric roc_auc", "one class only"),
        (f"my.yaml {TABLES} --label no --folds 50", "50 folds need"),
    ],
)
def test_bad_input_writes_nothing(line, message):
    with pytest.raises(InputError, match=message):
        run(line)
    assert [path.name for path in Path().iterdir()] == ["data"]
