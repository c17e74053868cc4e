"""One result with its runs: its scores, its status and where it came from."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gnnbench.store.records import ResultRecord

if TYPE_CHECKING:
    from gnnbench.report.folders import Folder

UNFINISHED = "interrupted or still running; the same command resumes"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


@dataclass(frozen=True, eq=False)
class Result:
    record: ResultRecord
    runs: np.ndarray  # structured, by stage, fold and position: thousands of small data frames would be slow
    requested: float
    folder: "Folder"
    earlier: bool = False  # a later result has the same name and budget

    @property
    def label(self) -> str:
        return f"{self.record.model} (earlier, {self.record.key[:6]})" if self.earlier else self.record.model

    @property
    def budget(self) -> tuple[tuple[str, object], ...]:
        return ("trials", self.record.trials), *sorted(self.record.overrides.items())

    @property
    def ground(self) -> tuple[object, ...] | None:
        """What it was scored on, or None if it never saw data."""
        record, data = self.record, self.record.data
        return (record.version, record.metric, data.digest, data.standardised, *data.split_digests) if data else None

    @property
    def folds(self) -> int:
        return len(self.record.data.split_digests) if self.record.data else 0

    @cached_property
    def trials(self) -> np.ndarray:
        return self.runs[self.runs["stage"] == "search"]

    @cached_property
    def finals(self) -> np.ndarray:
        return self.runs[self.runs["stage"] == "final"]

    @cached_property
    def scored(self) -> np.ndarray:
        return self.finals[self.finals["status"] == "ok"]

    @cached_property
    def scores(self) -> np.ndarray:
        return self._per_unit(self.scored["test"])

    @cached_property
    def other_metrics(self) -> dict[str, float]:
        """The means of the test metrics that every scored run has, besides the benchmark's own."""
        runs = json.loads(f"[{','.join(self.scored['metrics'])}]")
        return {
            name: float(self._per_unit(np.array([run.get(name) for run in runs], dtype=float)).mean())
            for name in (runs[0] if runs else ())
            if name != self.record.metric
        }

    def _per_unit(self, values: np.ndarray) -> np.ndarray:
        """With several folds, the mean over each fold's seeds; with one, each seed's value."""
        if self.folds <= 1:
            return values
        _, fold = np.unique(self.scored["fold"], return_inverse=True)
        return np.bincount(fold, values) / np.bincount(fold)

    @cached_property
    def status(self) -> str:
        if self.record.state not in ("running", "finished"):
            return self.record.state
        expected = self.folds * self.record.seeds
        return "ok" if len(self.scored) == expected > 0 else f"{len(self.scored)}/{expected}"

    @property
    def reason(self) -> str:
        """Why the status is not `ok`."""
        if self.status == "ok" or self.status == self.record.state:
            return self.record.reason
        lost = self.finals[self.finals["status"] != "ok"]
        causes = [
            (number, status, lost["reason"][lost["status"] == status][0])
            for status, number in Counter(lost["status"]).items()
        ]
        if absent := self.folds * self.record.seeds - len(self.finals):
            causes.append((absent, "missing", UNFINISHED if self.record.state == "running" else self.record.reason))
        return ", ".join(
            f"{count(number, 'final run')} {what}" + f" ({why})" * bool(why) for number, what, why in causes
        )

    @property
    def choices(self) -> dict[int, str]:
        """Each fold's hyperparameters, as JSON."""
        return dict(zip(self.finals["fold"].tolist(), self.finals["params"], strict=True))

    def progress(self, sign: int) -> np.ndarray:
        """The mean over folds of the best validation score after each trial; NaN until every fold has one."""
        trials = self.trials[self.trials["status"] == "ok"]
        if not len(trials):
            return np.zeros(0)
        folds, fold = np.unique(trials["fold"], return_inverse=True)
        scores = np.full((len(folds), self.trials["position"].max() + 1), np.nan)
        scores[fold, trials["position"]] = sign * trials["val"]
        return sign * np.fmax.accumulate(scores, axis=1).mean(axis=0)
