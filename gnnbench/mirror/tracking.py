"""Writes to MLflow in such a way that any step can be interrupted and repeated without making a duplicate."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from gnnbench.digest import digest
from gnnbench.mirror.address import ARTIFACTS, OFFLINE, Address, DeletedExperimentError, deletion_notice
from gnnbench.mirror.database import is_made
from gnnbench.mirror.entries import Entry
from gnnbench.mirror.outcome import Outcome
from gnnbench.mirror.views import STANDING, UNRANKED, Layout, mlflow_key

# MLflow reads some of these as it is imported. Its retries would wait four minutes for a dead server and could
# create a run twice, so they are off, and the follower repeats the whole pass instead.
os.environ.update(OFFLINE, MLFLOW_HTTP_REQUEST_MAX_RETRIES="0", MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT="true")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, RunTag
from sqlalchemy import URL

PROXIED = "mlflow-artifacts:/"  # This is relative to the server's artifact folder, so the output folder can move.


class Tracker:
    def __init__(self, address: Address) -> None:
        self._address, self._database = address, address.database
        os.environ.update(address.credentials)
        self._client = MlflowClient(sqlite_uri(self._database) if self._database else address.name)

    def experiment(self, name: str) -> str:
        """Return the id of a benchmark's experiment, which is made if need be."""
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            return self._client.create_experiment(
                name,
                artifact_location=f"{PROXIED}{digest(name)[:12]}" if self._database else None,
                tags={"mlflow.experimentKind": "custom_model_development"},
            )
        if experiment.lifecycle_stage == "deleted":
            raise DeletedExperimentError(deletion_notice(name, experiment.experiment_id, self._address))
        return experiment.experiment_id

    def write(self, experiment: str, outcome: Outcome, root: Entry) -> None:
        """Make MLflow hold one result's tree of runs exactly once."""
        existing = self._existing(experiment, outcome)
        run = self._write_tree(experiment, outcome, root, {}, existing)
        for trial in existing.values():  # What is left are trials that were logged once, and are not asked for now.
            self._set_tags(trial, {"earlier": str(outcome.earlier)})
        if (data := outcome.record.data) and not (run.inputs and run.inputs.dataset_inputs):
            dataset = Dataset(outcome.record.benchmark, data.digest[:36], "code", '{"tags": {}}')
            self._client.log_inputs(run.info.run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", "test")])])
        changed = run.data.tags.get("gnnbench.files") != outcome.files_digest
        if changed or not self._has_artifacts(run, outcome.artifact_names):
            for name, content in outcome.artifacts():
                self._upload(run, name, content)
            self._client.set_tag(run.info.run_id, "gnnbench.files", outcome.files_digest)

    def arrange(self, experiment: str, layout: Layout, outcomes: list[Outcome]) -> None:
        """Make the views show one folder's leaderboards. A run that they do not rank, whoever wrote it, leaves them."""
        standings = {outcome.key: layout.standings.get(outcome.record.key, UNRANKED) for outcome in outcomes}
        for run in self._search(experiment, "tags.kind = 'model' and tags.`gnnbench.outcome` != ''"):
            standing = standings.get(run.data.tags["gnnbench.outcome"], UNRANKED)
            self._set_tags(run, standing)
            for key in (run.data.tags.keys() & STANDING) - standing.keys():
                self._client.delete_tag(run.info.run_id, key)
        for key, view in layout.views.items():
            self._client.set_experiment_tag(experiment, key, view)

    def _search(self, experiment: str, query: str) -> list[Run]:
        found = list(page := self._client.search_runs([experiment], query))
        while page.token:
            found += (page := self._client.search_runs([experiment], query, page_token=page.token))
        return found

    def _set_tags(self, run: Run, tags: dict[str, str]) -> None:
        if changed := [RunTag(*tag) for tag in tags.items() - run.data.tags.items()]:
            self._client.log_batch(run.info.run_id, tags=changed, synchronous=True)

    def _existing(self, experiment: str, outcome: Outcome) -> dict[str, Run]:
        """Return the outcome's runs by name, and delete those of an earlier attempt whose failures were retried."""
        existing: dict[str, Run] = {}
        for run in self._search(experiment, f"tags.`gnnbench.result` = '{outcome.record.key}'"):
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
        tags = {mlflow_key(name): str(value) for name, value in given.items() if value not in (None, "")}
        start = round(1000 * entry.trainings["finished"].min()) if len(entry.trainings) else None
        run = existing.pop(entry.name, None) or self._client.create_run(experiment, start, tags, entry.name)
        run_id = run.info.run_id
        # They differ if the result has been replaced, its parent run was made again, or an older release wrote them.
        self._set_tags(run, tags)
        unfinished = run.info.status == "RUNNING"
        # With a fixed time, MLflow drops a point that it already has. A finished run can still gain its speed.
        metrics = [
            Metric(mlflow_key(name), value, run.info.start_time, step)
            for name, points in entry.metrics.items()
            if unfinished or mlflow_key(name) not in run.data.metrics
            for step, value in points.items()
        ]
        params = [
            Param(mlflow_key(k), str(value))
            for k, value in entry.params.items()
            if mlflow_key(k) not in run.data.params
        ]
        if metrics or params:
            self._client.log_batch(run_id, metrics, params, synchronous=True)
        for child in entry.children:
            self._write_tree(experiment, outcome, child, {"mlflow.parentRunId": run_id}, existing)
        if run.info.status != (status := "FINISHED" if entry.ok else "FAILED"):
            end = run.info.start_time + round(1000 * entry.trainings["seconds"].sum())
            self._client.set_terminated(run_id, status, end)
        return run

    def _local_artifacts(self, run: Run) -> Path | None:
        """Return the folder of a run's artifacts, unless they are a server's to keep."""
        location = run.info.artifact_uri
        if self._database and location.startswith(PROXIED):
            return self._database.parent / ARTIFACTS / location.removeprefix(PROXIED)
        return None

    def _has_artifacts(self, run: Run, names: set[str]) -> bool:
        if folder := self._local_artifacts(run):
            return all((folder / name).is_file() for name in names)
        parents = {name.rpartition("/")[0] or None for name in names}
        return names <= {file.path for path in parents for file in self._client.list_artifacts(run.info.run_id, path)}

    def _upload(self, run: Run, name: str, content: bytes) -> None:
        if folder := self._local_artifacts(run):
            _save(folder / name, content)
            return
        with TemporaryDirectory() as scratch:
            _save(Path(scratch, name), content)
            self._client.log_artifacts(run.info.run_id, scratch)


def sqlite_uri(database: Path) -> str:
    return URL.create("sqlite", database=str(database)).render_as_string()


def create_database(database: Path) -> None:
    """Create the database elsewhere and move it in, since MLflow cannot open one whose creation was interrupted."""
    # The mirror's lock can be held for minutes, and `ui` must not wait for it, so the move has a lock of its own.
    with TemporaryDirectory() as scratch:
        fresh = Path(scratch, database.name)
        MlflowClient(sqlite_uri(fresh)).get_experiment("0")
        with FileLock(f"{database}.partial.lock"):
            if not is_made(database):
                shutil.copyfile(fresh, partial := Path(f"{database}.partial"))
                # SQLite would replay the journal of a deleted database into the new one.
                Path(f"{database}-journal").unlink(missing_ok=True)
                partial.replace(database)


def _save(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
