"""Reading back what MLflow holds."""

import importlib
import json
import sqlite3
from contextlib import closing

from gnnbench.report.formats import render
from gnnbench.report.results import load


def client(place):
    """For a server's address, or an output folder."""
    tracking = importlib.import_module("gnnbench.mirror.tracking")  # which keeps MLflow offline
    return tracking.MlflowClient(place if isinstance(place, str) else tracking.sqlite_uri(place / "mlflow.db"))


def runs(place, benchmark=None):
    """The active runs by (experiment, name). Fails if one is there twice."""
    mlflow, found = client(place), {}
    for experiment in mlflow.search_experiments(filter_string=benchmark and f"name = '{benchmark}'"):
        for run in mlflow.search_runs([experiment.experiment_id], max_results=50_000):
            assert found.setdefault((experiment.name, run.info.run_name), run) is run
    return found


def contents(place, benchmark=None):
    """All that two mirrors of the same results must agree in."""
    mlflow, found = client(place), runs(place, benchmark)
    names = {run.info.run_id: name for name, run in found.items()}
    return {
        name: {
            "status": run.info.status,
            "params": run.data.params,
            "tags": run.data.tags | {"mlflow.parentRunId": names.get(run.data.tags.get("mlflow.parentRunId"))},
            "metrics": {key: history(mlflow, run, key) for key in run.data.metrics},
            "datasets": [(used.dataset.name, used.dataset.digest) for used in run.inputs.dataset_inputs],
        }
        for name, run in found.items()
    }


def view(place, benchmark, name="leaderboard"):
    """The runs that a saved view lists, in its order."""
    mlflow = client(place)
    experiment = mlflow.get_experiment_by_name(benchmark)
    state = json.loads(json.loads(experiment.tags[f"mlflow.sharedViewState.{name}"])["state"])
    order = f"{state['orderByKey']} {'ASC' if state['orderByAsc'] else 'DESC'}"
    return mlflow.search_runs([experiment.experiment_id], state["searchFilter"], order_by=[order])


def history(mlflow, run, key):
    return sorted((point.step, point.value) for point in mlflow.get_metric_history(run.info.run_id, key))


def artifacts(folder, run):
    """The files of a run in the folder's own database, by name."""
    root = folder / "mlartifacts" / run.info.artifact_uri.removeprefix("mlflow-artifacts:/")
    return {file.relative_to(root).as_posix(): file.read_bytes() for file in root.rglob("*") if file.is_file()}


def summarise(folder):
    """Leave current reports as `run` does, but with a page that takes no time to draw."""
    (folder / "leaderboard.csv").write_bytes(render(load(folder), "csv").encode())
    (folder / "report.html").write_text("<p>report")
    return folder


def finished_count(folder):
    """Without MLflow, so that it can be asked while the database is being made."""
    if not (folder / "mlflow.db").exists():
        return 0
    with closing(sqlite3.connect(folder / "mlflow.db", timeout=60)) as db:
        return db.execute("SELECT count(*) FROM runs WHERE status = 'FINISHED'").fetchone()[0]
