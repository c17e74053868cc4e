"""Audits every run of a ledger, and replays packs from their manifests."""

import json
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from gnnbench.digest import digest
from gnnbench.engine.plans import Finished, Plan
from gnnbench.errors import InputError
from gnnbench.messages import say
from gnnbench.metrics import metric_named
from gnnbench.models.base import Model
from gnnbench.planning.evaluator import Evaluator
from gnnbench.report.results import load
from gnnbench.scheduling.manifests import Manifest, RecordedPlans
from gnnbench.scheduling.queue import JobQueue
from gnnbench.scheduling.recording import pack_record
from gnnbench.store.ledger import Ledger
from gnnbench.store.records import PackRecord, ResultRecord, RunRecord
from gnnbench.usercode.model import UserCode
from gnnbench.verification import agreement
from gnnbench.verification.audit import audit, changed_preprocessing, run_name
from gnnbench.verification.rebuild import Rebuilder
from gnnbench.verification.rungs import with_earlier_rungs
from gnnbench.workers.pool import Workers

# These are recorded, but cannot excuse other bits. Versions cover the code, and a replay proposes no trials.
IRRELEVANT = {"commit", "optuna"}
COMPARED = {"scores": ("val", "val_loss", "test"), "epochs": ("epochs", "best_epoch"), "sizes": ("parameters",)}
SCORES = {"val": "validation", "test": "test"}


@dataclass(frozen=True, eq=False)
class Verification:
    """What `gnnbench.verify` returns."""

    table: pd.DataFrame  # Each result's row counts its audited, replayed and identical runs, and gives its status.
    problems: list[str]
    differences: list[str]  # These say how the environments differ, if some replays were not identical.
    p: float | None  # This is the smallest corrected p-value, or None if too few runs differed for a test.
    notes: list[str]  # These say what was left out without being a fault, and why.

    @property
    def ok(self) -> bool:
        return not self.problems


@dataclass(eq=False)
class Case:
    """One result under examination."""

    record: ResultRecord
    runs: pd.DataFrame
    evaluator: Evaluator | None = None
    model: Model | None = None
    faults: list[str] = field(default_factory=list)
    obstacle: str = ""  # This says why the result cannot be rebuilt, if it cannot.
    outdated: str = ""  # This says how it was trained otherwise than it would be today, which rules out a replay.
    replayed: int = 0
    identical: int = 0

    @property
    def title(self) -> str:
        return f"{self.record.model} on {self.record.benchmark}"

    @property
    def row(self) -> dict[str, object]:
        status = "FAILED" if self.faults else "NOT VERIFIED" if self.obstacle else "ok"
        counts = {"runs": len(self.runs), "replayed": self.replayed, "identical": self.identical}
        return {"benchmark": self.record.benchmark, "model": self.record.model, **counts, "status": status}


class Verifier:
    def __init__(self, ledger: Ledger, rebuilder: Rebuilder, workers: Workers) -> None:
        self.ledger, self.rebuilder, self.workers = ledger, rebuilder, workers
        # A replaced result's code or data has usually been edited since, so it could only fail.
        self.replaced = {result.record.key: result for result in load(ledger.folder, all=True).shown if result.earlier}
        # Results are read before runs, and runs before packs, so that a running command makes nothing look missing.
        current = [record for record in ledger.results() if record.data and record.key not in self.replaced]
        self.cases = [Case(record, ledger.runs(record.key)) for record in current]
        self.cases = [case for case in self.cases if len(case.runs) or case.record.state == "finished"]
        self.packs = ledger.packs().set_index("key")
        manifests = zip(self.packs.index, map(json.loads, self.packs["manifest"]), strict=True)
        self.manifests = {key: manifest for key, manifest in manifests if digest(manifest) == key}
        for case in self.cases:
            case.runs = with_earlier_rungs(ledger, case.runs, self.manifests)
        self.differences: set[str] = set()
        self.gaps: dict[tuple[Case | None, str], list[float]] = defaultdict(list)

    def verify(self, sample: int | None) -> Verification:
        if not self.cases:
            raise InputError(f"Nothing to verify: {self.ledger.folder} has no finished run.")
        for case in self.cases:
            self._audit(case)
        chosen = self._candidates()[:sample]
        say(f"Audited {sum(len(case.runs) for case in self.cases):,} runs. Packs to replay: {len(chosen):,}.")
        for case, key, plan, pieces, environment in self._replays(chosen):
            assert case.evaluator is not None
            for piece in pieces:
                self._compare(case, key, pack_record(case.evaluator, plan, piece, environment))
        p_values, overall = agreement.p_values(self.gaps), []
        for (owner, score), p in p_values.items():
            if p < agreement.LEVEL:
                side = "better" if np.sign(self.gaps[owner, score]).sum() > 0 else "worse"
                fault = f"the stored {SCORES[score]} scores are {side} than their replays (p = {p:.2g})"
                owner.faults.append(fault) if owner else overall.append(f"Over all results, {fault}.")
        problems = [f"{case.title}: {fault}." for case in self.cases for fault in case.faults] + overall
        problems += dict.fromkeys(case.obstacle for case in self.cases if case.obstacle)
        table = pd.DataFrame(case.row for case in self.cases)
        least = min(p_values.values(), default=None)
        return Verification(table, problems, sorted(self.differences), least, self._notes())

    def _notes(self) -> list[str]:
        notes = [f"{case.title} was audited but not replayed: {case.outdated}." for case in self.cases if case.outdated]
        return notes + [
            f"{result.label} on {result.record.benchmark} was not checked: a later result has replaced it."
            for result in self.replaced.values()
            if len(result.runs)
        ]

    def _audit(self, case: Case) -> None:
        try:
            case.evaluator = self.rebuilder.evaluator(case.record)
            case.outdated = changed_preprocessing(case.record, case.evaluator)
            case.model = self.rebuilder.model(case.record, json.loads(next(iter(case.runs["params"]), "{}")))
            if case.record.rules == 1 and isinstance(case.model, UserCode) and case.model.ending:
                case.outdated = f"its probabilities then went through a second {case.model.ending}"
        except InputError as error:
            case.obstacle = str(error)
        case.faults += audit(self.ledger, case.record, case.runs, self.manifests, case.evaluator)

    def _candidates(self) -> list[tuple[Case, str]]:
        """Order the packs so that the first few cover every result, and both its final runs and its search.

        The order is not seeded, so a forger cannot know which packs a sample will miss.
        """
        shuffled, turns = random.SystemRandom().shuffle, []
        for case in (case for case in self.cases if case.model and not case.outdated):
            runs = case.runs[(case.runs["status"] != "failed") & case.runs["pack"].map(self._is_intact)]
            stages = [sorted(set(runs["pack"][runs["stage"] == stage])) for stage in ("final", "search")]
            for packs in stages:
                shuffled(packs)
            turns.append([(key, case) for key in _in_turn(stages)])
        shuffled(turns)
        return [(case, key) for key, case in dict(_in_turn(turns)).items()]

    def _is_intact(self, pack: str) -> bool:
        """A replay trains the packs of the earlier rungs too, and so needs their manifests."""
        origins = self.manifests.get(pack, {}).get("origins", {}).values()
        return pack in self.manifests and all(map(self._is_intact, {origin["pack"] for origin in origins}))

    def _replays(self, chosen: list[tuple[Case, str]]) -> Iterator[tuple[Case, str, Plan, list[Finished], Any]]:
        queue: JobQueue[tuple[Case, str]] = JobQueue(self.workers)
        for case, key in chosen:
            assert case.evaluator and case.model
            queue.add((case, key), [RecordedPlans(self.manifests.__getitem__, case.evaluator, case.model)[key]])
        for job, (answers, environment) in queue.answers():
            for pack, pieces in zip(job, answers, strict=True):
                yield *pack.owner, pack.plan, pieces, environment

    def _compare(self, case: Case, key: str, replay: PackRecord) -> None:
        """Compare a replay with each result that has its runs. A shared run counts once in the pooled test."""
        differences, pooled = self._differences(key, replay), set()
        again = {run.key: run for run in replay.runs}
        for owner in (other for other in self.cases if other.record.model_digest == case.record.model_digest):
            sign = metric_named(owner.record.metric).sign
            for stored in owner.runs[(owner.runs["pack"] == key) & owner.runs["key"].isin(again)].itertuples():
                run = again[stored.key]
                if run.status == "failed":
                    owner.obstacle = f"{owner.title} fails here: {run.reason.rstrip('.')}."
                    continue
                unequal = self._unequal(stored, run)
                owner.replayed, owner.identical = owner.replayed + 1, owner.identical + (not unequal)
                if unequal and not differences:
                    owner.faults.append(f"{run_name(stored)}: in the same environment its replay has other {unequal}")
                elif unequal:
                    self.differences |= differences
                    for score in SCORES:
                        gap = agreement.gap(getattr(stored, score), _number(getattr(run, score)), sign)
                        for group in [owner] if run.key in pooled else [owner, None]:
                            self.gaps[group, score].append(gap)
                    pooled.add(run.key)

    def _unequal(self, stored: Any, run: RunRecord) -> str:
        """Name the parts of a stored run that its replay does not match to the bit."""
        pairs: dict[str, list[Any]] = {
            name: [[_number(getattr(each, column)) for column in columns] for each in (stored, run)]
            for name, columns in COMPARED.items()
        }
        pairs["curves"] = [self.ledger.curves(run.key), run.curves]
        pairs["predictions"] = [self.ledger.predictions(run.key), run.predictions]
        return ", ".join(name for name, pair in pairs.items() if not _same(*pair))

    def _differences(self, key: str, replay: PackRecord) -> set[str]:
        """List what has changed since a pack was trained. If anything has, its replay need not be identical."""
        then = _conditions(self.manifests[key], json.loads(self.packs.loc[key, "environment"]))
        now = _conditions(replay.manifest, replay.environment)
        names = {name for name in then | now if then.get(name) != now.get(name)} - IRRELEVANT
        return {f"{name}: was {then.get(name, 'none')}, is {now.get(name, 'none')}" for name in names}


def _conditions(manifest: Manifest, environment: dict[str, str]) -> dict[str, object]:
    pack = {"engine": manifest["engine"], "model": manifest["model"], "runs in a pack": len(manifest["runs"])}
    return environment | pack


def _in_turn(lists: list[list[Any]]) -> list[Any]:
    return [item for turn in zip_longest(*lists) for item in turn if item]


def _number(value: Any) -> float:
    return np.nan if pd.isna(value) else float(value)


def _same(stored: Any, replayed: Any) -> bool:
    if stored is None or replayed is None:
        return stored is replayed
    return np.array_equal(stored, replayed, equal_nan=True)
