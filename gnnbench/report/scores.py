"""The scores of one result, which is one model on one benchmark, summed up from its runs."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from gnnbench.report.convergence import Convergence, convergence
from gnnbench.report.markup import count
from gnnbench.report.statistics import sample_variance
from gnnbench.spec.base import Frozen, Params
from gnnbench.spec.models import BUILT_IN
from gnnbench.spec.settings import scalar
from gnnbench.store.records import RULES, ResultRecord

UNFINISHED = "interrupted or still running; the same command resumes"
ROW_NAME = re.compile(r"(.+)\[(\w+=.*)\]")  # This is how `--set` names a row, as in gcn[hidden=64,layers=2].


class Provenance(Frozen):
    environments: list[dict[str, str]]  # library versions, device, commit and container image
    execution: list[str]  # how the result's packs ran, and why
    stopping: Params = {}  # the epochs, patience and monitor that it trained with; empty in an export of format 1


@dataclass(frozen=True, eq=False)
class Result:
    record: ResultRecord
    # A structured array sorted by stage, fold and position, because thousands of small data frames would be slow.
    runs: np.ndarray
    requested: float  # when it was last asked for, in seconds since 1970
    provenance: Provenance
    folder: Path | None = None  # the output folder whose ledger holds it, or None if it comes from an export
    earlier: bool = False  # whether a later result has replaced it

    @property
    def label(self) -> str:
        return f"{self.record.model} (earlier, {self.record.key[:6]})" if self.earlier else self.record.model

    @property
    def base(self) -> str:
        """The model's name without what `--set` added to it."""
        return found[1] if (found := ROW_NAME.fullmatch(self.record.model)) else self.record.model

    @cached_property
    def settings(self) -> Params:
        """The values that `--set` fixed, which only the row's name tells from those of the recipe."""
        found = ROW_NAME.fullmatch(self.record.model)
        pairs = (pair.partition("=") for pair in re.split(r",(?=\w+=)", found[2])) if found else ()
        return {key: scalar(value) for key, _, value in pairs}

    @property
    def budget(self) -> tuple[tuple[str, object], ...]:
        return ("trials", self.record.trials), *sorted(self.record.overrides.items())

    @property
    def scored_on(self) -> tuple[object, ...] | None:
        """Results of one benchmark and budget are comparable if they agree in this. It is None without data."""
        record, data = self.record, self.record.data
        if data is None:
            return None
        inputs = data.digest, data.standardised, frozenset(data.preprocessing)
        return record.version, record.metric, *inputs, *data.split_digests

    @property
    def had_other_rules(self) -> bool:
        """Whether today's rules could train it otherwise. They leave a built-in model's recipe as it was."""
        record = self.record
        return record.rules < RULES and (record.model_reference not in BUILT_IN or record.trials > 0)

    @property
    def folds(self) -> int:
        return len(self.record.data.split_digests) if self.record.data else 0

    @property
    def cuts(self) -> list[str]:
        """The ways in which the result falls short of its benchmark's protocol."""
        data, overrides = self.record.data, self.record.overrides
        folds = [f"{self.folds} of {data.total_folds} folds"] if data and self.folds < data.total_folds else []
        return folds + ([f"at most {overrides['epochs']} epochs"] if "epochs" in overrides else [])

    @cached_property
    def trials(self) -> np.ndarray:
        return self.runs[self.runs["stage"] == "search"]

    @cached_property
    def scored_trials(self) -> np.ndarray:
        """The trials that have a validation score. A pruned one has its best up to its rung."""
        return self.trials[~np.isnan(self.trials["val"])]

    @cached_property
    def finals(self) -> np.ndarray:
        return self.runs[self.runs["stage"] == "final"]

    @cached_property
    def scored(self) -> np.ndarray:
        return self.finals[self.finals["status"] == "ok"]

    @cached_property
    def scores(self) -> np.ndarray:
        """The test scores that the statistics work on: [folds] if there are several, and otherwise [seeds]."""
        return self._per_fold_or_seed(self.scored["test"])

    @cached_property
    def mean(self) -> float:
        return float(self.scores.mean()) if len(self.scores) else np.nan

    @property
    def std(self) -> float:
        return sample_variance(self.scores) ** 0.5

    @property
    def seconds(self) -> float:
        return float(self.runs["seconds"].sum())

    @property
    def parameters(self) -> int | None:
        """The median size of the final models. Sizes differ, since each fold chooses its architecture."""
        counts = np.sort(self.scored["parameters"])
        return int(counts[len(counts) // 2]) if len(counts) else None

    @cached_property
    def convergence(self) -> Convergence | None:
        return convergence(self.runs, self.provenance.stopping or self.record.overrides)

    @cached_property
    def metrics(self) -> list[dict[str, float]]:
        """All test metrics of each scored run."""
        return json.loads(f"[{','.join(self.scored['metrics'])}]")

    @cached_property
    def other_metrics(self) -> dict[str, float]:
        """The means of the test metrics other than the one that ranks. A mean is NaN if any run lacks its metric."""
        runs = self.metrics
        return {
            name: float(self._per_fold_or_seed(np.array([run.get(name) for run in runs], dtype=float)).mean())
            for name in (runs[0] if runs else ())
            if name != self.record.metric
        }

    def _per_fold_or_seed(self, values: np.ndarray) -> np.ndarray:
        """Average a value of each scored run over each fold's seeds, unless there is only one fold."""
        if self.folds <= 1:
            return values
        _, fold = np.unique(self.scored["fold"], return_inverse=True)
        return np.bincount(fold, values) / np.bincount(fold)

    @cached_property
    def status(self) -> str:
        if self.record.state not in ("running", "finished"):
            return self.record.state
        expected = self.folds * self.record.seeds
        if not len(self.scored) == expected > 0:
            return f"{len(self.scored)}/{expected}"
        # A trial that diverged has told the search something, but one that crashed was never had.
        return "failed" if (self.trials["status"] == "failed").any() else "ok"

    @property
    def reason(self) -> str:
        """Why the status is not `ok`."""
        if self.status in ("ok", self.record.state):
            return self.record.reason
        lost = self.finals[self.finals["status"] != "ok"]
        causes = [
            (number, status, lost["reason"][lost["status"] == status][0])
            for status, number in Counter(lost["status"]).items()
        ]
        if absent := self.folds * self.record.seeds - len(self.finals):
            causes.append((absent, "missing", UNFINISHED if self.record.state == "running" else self.record.reason))
        parts = [f"{count(number, 'final run')} {what}" + f" ({why})" * bool(why) for number, what, why in causes]
        if len(crashed := self.trials[self.trials["status"] == "failed"]):
            parts.append(f"{len(crashed):,} of {count(len(self.trials), 'trial')} failed ({crashed['reason'][0]})")
        return ", ".join(parts)

    @property
    def choices(self) -> dict[int, str]:
        """Each fold's chosen hyperparameters, as JSON."""
        return dict(zip(self.finals["fold"].tolist(), self.finals["params"], strict=True))

    def progress(self, sign: int) -> np.ndarray:
        """Return [trials] means over folds of the best validation score so far, or NaN while a fold has none."""
        trials = self.scored_trials
        if not len(trials):
            return np.zeros(0)
        folds, fold = np.unique(trials["fold"], return_inverse=True)
        scores = np.full((len(folds), self.trials["position"].max() + 1), np.nan)
        scores[fold, trials["position"]] = sign * trials["val"]
        return sign * np.fmax.accumulate(scores, axis=1).mean(axis=0)
