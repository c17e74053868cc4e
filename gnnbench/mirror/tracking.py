"""Writes to MLflow in such a way that any step can be interrupted and repeated without making a duplicate."""

import json
import os
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from gnnbench.digest import digest
from gnnbench.metrics import metric_named
from gnnbench.mirror.address import ARTIFACTS, OFFLINE, VIEW, Address
from gnnbench.mirror.entries import Entry
from gnnbench.mirror.outcome import Outcome

# MLflow reads some of these as it is imported. Its retries would wait four minutes for a dead server and could
# create a run twice, so they are off, and the follower repeats the whole pass instead.
os.environ.update(OFFLINE, MLFLOW_HTTP_REQUEST_MAX_RETRIES="0", MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT="true")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run
from sqlalchemy import URL

PROXIED = "mlflow-artifacts:/"  # This is relative to the server's artifact folder, so the output folder can move.


class Tracker:
    def __init__(self, address: Address) -> None:
        self._database = address.database
        os.environ.update(address.credentials)
        if self._database and not self._database.exists():
            _create_database(self._database)
        self._client = MlflowClient(sqlite_uri(self._database) if self._database else address.name)

    def write(self, outcome: Outcome, root: Entry) -> None:
        """Make MLflow hold one result's tree of runs exactly once."""
        experiment = self._experiment(outcome.record.benchmark, outcome.record.metric)
        existing = self._existing(experiment, outcome)
        run = self._write_tree(experiment, outcome, root, {}, existing)
        if (data := outcome.record.data) and not (run.inputs and run.inputs.dataset_inputs):
            dataset = Dataset(outcome.record.benchmark, data.digest[:36], "code", '{"tags": {}}')
            self._client.log_inputs(run.info.run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", "test")])])
        if run.data.tags.get("gnnbench.files") != (files := digest(outcome.file_digests)):
            for name, content in outcome.artifacts():
                self._upload(run, name, content)
            self._client.set_tag(run.info.run_id, "gnnbench.files", files)

    def _experiment(self, name: str, metric: str) -> str:
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            return self._client.create_experiment(
                name,
                artifact_location=f"{PROXIED}{digest(name)[:12]}" if self._database else None,
                tags={
                    "mlflow.experimentKind": "custom_model_development",
                    f"mlflow.sharedViewState.{VIEW}": _leaderboard_view(metric),
                },
            )
        if experiment.lifecycle_stage == "deleted":
            raise ValueError(f"the experiment '{name}' was deleted; restore it with `mlflow experiments restore`")
        return experiment.experiment_id

    def _existing(self, experiment: str, outcome: Outcome) -> dict[str, Run]:
        """Return the outcome's runs by name, and delete those of an earlier attempt whose failures were retried."""
        query = f"tags.`gnnbench.result` = '{outcome.record.key}'"
        found = list(page := self._client.search_runs([experiment], query))
        while page.token:
            found += (page := self._client.search_runs([experiment], query, page_token=page.token))
        existing: dict[str, Run] = {}
        for run in found:
            tags = run.data.tags
            if tags["gnnbench.outcome"] == outcome.key:
                existing[tags["gnnbench.entry"]] = run
            elif tags["gnnbench.retriable"] == "True":
                self._client.delete_run(run.info.run_id)
        return existing

    def _write_tree(
        self, experiment: str, outcome: Outcome, entry: Entry, parent: dict[str, str], existing: dict[str, Run]
    ) -> Run:
        given = {**entry.tags, **outcome.tags, **parent, "gnnbench.entry": entry.name}
        tags = {_key(name): str(value) for name, value in given.items() if value not in (None, "")}
        start = round(1000 * entry.trainings["finished"].min()) if len(entry.trainings) else None
        run = existing.get(entry.name) or self._client.create_run(experiment, start, tags, entry.name)
        run_id = run.info.run_id
        # These differ if the user deleted the parent run, which has now been made again.
        for key, value in parent.items() - run.data.tags.items():
            self._client.set_tag(run_id, key, value)
        unfinished = run.info.status == "RUNNING"
        # With a fixed time, MLflow drops a point that it already has. A finished run can still gain its speed.
        metrics = [
            Metric(_key(name), value, run.info.start_time, step)
            for name, points in entry.metrics.items()
            if unfinished or _key(name) not in run.data.metrics
            for step, value in points.items()
        ]
        params = [Param(_key(k), str(value)) for k, value in entry.params.items() if _key(k) not in run.data.params]
        if metrics or params:
            self._client.log_batch(run_id, metrics, params, synchronous=True)
        for child in entry.children:
            self._write_tree(experiment, outcome, child, {"mlflow.parentRunId": run_id}, existing)
        if unfinished:
            end = run.info.start_time + round(1000 * entry.trainings["seconds"].sum())
            self._client.set_terminated(run_id, "FINISHED" if entry.ok else "FAILED", end)
        return run

    def _upload(self, run: Run, name: str, content: bytes) -> None:
        location = run.info.artifact_uri
        if self._database and location.startswith(PROXIED):
            _save(self._database.parent / ARTIFACTS / location.removeprefix(PROXIED) / name, content)
            return
        with TemporaryDirectory() as scratch:
            _save(Path(scratch, name), content)
            self._client.log_artifacts(run.info.run_id, scratch)


def _key(name: str) -> str:
    """Replace the characters that MLflow does not allow in a key, since it would refuse the whole batch."""
    return re.sub(r"[^\w./-]", "_", name.replace("@", "_at_"))[:250]


def _leaderboard_view(metric: str) -> str:
    """Describe a saved view of the models, best first. Without one, MLflow's table of runs shows no score."""
    metrics = [f"metrics.`{name}`" for name in (_key(f"test_{metric}"), "std", "n")]
    view = {
        "searchFilter": "tags.kind = 'model'",
        "selectedColumns": [*metrics, "params.`trials`", "params.`seeds`", "tags.`status`"],
        "orderByKey": metrics[0],
        "orderByAsc": not metric_named(metric).higher_is_better,
    }
    return json.dumps(view)


def sqlite_uri(database: Path) -> str:
    return URL.create("sqlite", database=str(database)).render_as_string()


def _create_database(database: Path) -> None:
    """Create the database elsewhere and move it in, since MLflow cannot open one whose creation was interrupted."""
    with TemporaryDirectory() as scratch:
        fresh = Path(scratch, database.name)
        MlflowClient(sqlite_uri(fresh)).get_experiment("0")
        shutil.copyfile(fresh, partial := Path(f"{database}.partial"))
    # SQLite would replay the journal of a deleted database into the new one.
    Path(f"{database}-journal").unlink(missing_ok=True)
    partial.replace(database)


def _save(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
