"""Reading back what MLflow holds."""

import importlib
import sqlite3
from contextlib import closing


def client(place):
    """For a server's address, or an output folder."""
    tracking = importlib.import_module("gnnbench.mirror.tracking")  # which keeps MLflow offline
    return tracking.MlflowClient(place if isinstance(place, str) else tracking.sqlite_uri(place / "mlflow.db"))


def runs(place):
    """The active runs by (experiment, name). Fails if one is there twice."""
    mlflow, found = client(place), {}
    for experiment in mlflow.search_experiments():
        for run in mlflow.search_runs([experiment.experiment_id], max_results=50_000):
            assert found.setdefault((experiment.name, run.info.run_name), run) is run
    return found


def contents(place):
    """All that two mirrors of the same results must agree in."""
    mlflow, found = client(place), runs(place)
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


def history(mlflow, run, key):
    return sorted((point.step, point.value) for point in mlflow.get_metric_history(run.info.run_id, key))


def artifacts(folder, run):
    """The files of a run in the folder's own database, by name."""
    root = folder / "mlartifacts" / run.info.artifact_uri.removeprefix("mlflow-artifacts:/")
    return {file.relative_to(root).as_posix(): file.read_bytes() for file in root.rglob("*") if file.is_file()}


def finished_count(folder):
    """Without MLflow, so that it can be asked while the database is being made."""
    if not (folder / "mlflow.db").exists():
        return 0
    with closing(sqlite3.connect(folder / "mlflow.db", timeout=60)) as db:
        return db.execute("SELECT count(*) FROM runs WHERE status = 'FINISHED'").fetchone()[0]
