"""An outcome is an ended result as the ledger has it now. Its digests tell whether MLflow has it too."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from gnnbench.digest import digest
from gnnbench.mirror.summary import Summary
from gnnbench.report.formats import LEADERBOARD, PAGE
from gnnbench.store.records import ResultRecord

TABLES = {"search": "trials.json", "final": "final_runs.json"}


@dataclass(frozen=True)
class Outcome:
    record: ResultRecord
    runs: pd.DataFrame
    earlier: bool  # whether a later result has replaced it
    files: dict[str, Path]  # by artifact name
    summary: Summary | None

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
            "earlier": self.earlier,
            "mlflow.source.name": "gnnbench",
            "gnnbench.result": record.key,
            "gnnbench.outcome": self.key,
            # Running the command again retries what failed, and can then give the result another outcome.
            "gnnbench.retriable": record.state == "failed" or bool((self.runs["status"] == "failed").any()),
        }

    @cached_property
    def files_digest(self) -> str:
        """It leaves out the page, which holds the time of the latest command and otherwise follows the leaderboard."""
        contents = {name: file.read_bytes() for name, file in self.files.items()}
        contents |= {LEADERBOARD: self.summary.leaderboard} if self.summary else {}
        return digest({name: hashlib.sha256(content).hexdigest() for name, content in contents.items()})

    @property
    def stages(self) -> dict[str, pd.DataFrame]:
        """The runs of each stage that has any, by the name of its table."""
        return {TABLES[str(stage)]: runs for stage, runs in self.runs.groupby("stage")}

    @property
    def artifact_names(self) -> set[str]:
        return {*self.stages, *self.files, *((LEADERBOARD, PAGE) if self.summary else ())}

    def artifacts(self) -> Iterator[tuple[str, bytes]]:
        for name, runs in self.stages.items():
            yield name, _table(runs)
        for name, file in self.files.items():
            yield name, file.read_bytes()
        if self.summary:
            yield LEADERBOARD, self.summary.leaderboard
            yield PAGE, self.summary.page


def files_of(folder: Path, result: str) -> dict[str, Path]:
    """Return what `inspect` wrote for one result."""
    files: dict[str, Path] = {}
    for inspected in sorted(folder.glob(f"inspect/{result[:12]}-*")):
        files |= {f"inspect/{file.relative_to(inspected).as_posix()}": file for file in inspected.rglob("*")}
    return {name: file for name, file in files.items() if file.is_file()}


def _table(runs: pd.DataFrame) -> bytes:
    """Write the JSON that MLflow's UI shows as a table. It opens on the first four columns, so those matter most."""
    searched = runs["stage"].iloc[0] == "search"
    first = ["fold", "trial", "val", "status"] if searched else ["fold", "repeat", "test", "val", "status"]
    last = ["reason", "val_loss", "best_epoch", "epochs", "seconds", "seed", "key"]
    # As objects, whole numbers stay whole in a column that some runs lack.
    params = pd.DataFrame(list(map(json.loads, runs["params"])), runs.index, dtype=object)
    params = params.rename(columns={name: f"params.{name}" for name in first + last})
    table = pd.concat([runs.rename(columns={"position": first[1]})[first], params, runs[last]], axis=1)
    return table.to_json(orient="split", index=False, double_precision=15).encode()
