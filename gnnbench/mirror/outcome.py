"""An outcome is an ended result as the ledger has it now. Its digests tell whether MLflow has it too."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from gnnbench.digest import digest
from gnnbench.store.records import ResultRecord

PAGE = "report.html"
REPORTS = ("leaderboard.csv", PAGE)
TABLES = {"search": "trials.json", "final": "final_runs.json"}


@dataclass(frozen=True)
class Outcome:
    record: ResultRecord
    runs: pd.DataFrame
    files: dict[str, Path]  # by artifact name

    @cached_property
    def key(self) -> str:
        """A digest of the scores but not of the times, so that folders with the same scores share their MLflow runs."""
        scores = self.runs[["stage", "fold", "position", "key", "status", "val", "test"]]
        return digest(self.record.key, self.record.state, scores.to_csv(index=False, lineterminator=";"))

    @cached_property
    def tags(self) -> dict[str, object]:
        """The tags that every MLflow run of this outcome has."""
        record = self.record
        return record.model_dump(include={"benchmark", "version", "task", "metric", "model"}) | {
            "data_digest": record.data and record.data.digest,
            "mlflow.source.name": "gnnbench",
            "gnnbench.result": record.key,
            "gnnbench.outcome": self.key,
            # Running the command again retries what failed, and can then give the result another outcome.
            "gnnbench.retriable": record.state == "failed" or bool((self.runs["status"] == "failed").any()),
        }

    @cached_property
    def file_digests(self) -> dict[str, str]:
        return {name: hashlib.sha256(file.read_bytes()).hexdigest() for name, file in self.files.items()}

    @property
    def stages(self) -> dict[str, pd.DataFrame]:
        """The runs of each stage that has any, by the name of its table."""
        return {TABLES[str(stage)]: runs for stage, runs in self.runs.groupby("stage")}

    def artifacts(self) -> Iterator[tuple[str, bytes]]:
        for name, runs in self.stages.items():
            yield name, _table(runs)
        for name, file in self.files.items():
            yield name, file.read_bytes()


def files_of(folder: Path, result: str) -> dict[str, Path]:
    """Return the folder's reports, and what `inspect` wrote for one result."""
    files = {name: folder / name for name in REPORTS}
    for inspected in sorted(folder.glob(f"inspect/{result[:12]}-*")):
        files |= {f"inspect/{file.relative_to(inspected).as_posix()}": file for file in inspected.rglob("*")}
    return {name: file for name, file in files.items() if file.is_file()}


def _table(runs: pd.DataFrame) -> bytes:
    """Write the JSON that MLflow's UI shows as a table. It opens on the first four columns, so those matter most."""
    searched = runs["stage"].iloc[0] == "search"
    first = ["trial", "val", "params"] if searched else ["repeat", "test", "val", "params"]
    columns = ["fold", *first, "status", "reason", "val_loss", "best_epoch", "epochs", "seconds", "seed", "key"]
    table = runs.rename(columns={"position": first[0]})[columns]
    return table.to_json(orient="split", index=False, double_precision=15).encode()
