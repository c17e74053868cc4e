"""Groups results that may be compared into leaderboards, and ranks them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from gnnbench.errors import unknown
from gnnbench.metrics import Metric, metric_named
from gnnbench.report.scores import Result
from gnnbench.report.statistics import Design, holm
from gnnbench.spec.base import Value
from gnnbench.spec.settings import spelling
from gnnbench.store.records import RULES, ResultRecord

Verdict = Literal["best", "not separable", "worse", "not tested", ""]
VERDICTS: dict[bool | None, Verdict] = {True: "not separable", False: "worse", None: "not tested"}


class Row(NamedTuple):
    """A result's place on its leaderboard. Only a complete result has a rank, an interval and a verdict."""

    result: Result
    rank: int | None = None
    ci_low: float = np.nan
    ci_high: float = np.nan
    tied: bool | None = None
    verdict: Verdict = ""  # how it stands to the best


class Comparison(NamedTuple):
    """The mean of a result minus that of the reference model."""

    result: Result
    difference: float = np.nan
    ci_low: float = np.nan
    ci_high: float = np.nan
    p: float = np.nan
    p_holm: float = np.nan


@dataclass(frozen=True, eq=False)
class Leaderboard:
    """Results with the same benchmark version, data, folds and budget."""

    title: str
    results: Sequence[Result]

    @property
    def shared(self) -> ResultRecord:
        """The first result's record, from which to read the settings that all the results have in common."""
        return self.results[0].record

    @property
    def folds(self) -> int:
        return self.results[0].folds

    @cached_property
    def metric(self) -> Metric:
        return metric_named(self.shared.metric)

    @cached_property
    def resolution(self) -> float:
        """One test item's share of a score, or 0 if the number of test items is unknown."""
        sizes = (result.record.data.test_size for result in self.ranked if result.record.data)
        size = next(filter(None, sizes), None) or _size_from_scores(self.ranked)
        if not size:
            return 0.0
        return (1 if self.metric.percent else min(self.metric.shortfall(r.mean) for r in self.ranked)) / size

    @property
    def design(self) -> Design:
        data = self.shared.data
        if data is None or self.folds == 1:
            # After a search the seeds share one choice of hyperparameters, whose noise no test over seeds can see.
            return Design("none" if self.shared.searched else "welch", 0, self.resolution)
        if data.pairing == "paired":
            return Design("paired", 0, self.resolution)
        return Design("corrected", data.test_train_ratio, self.resolution)

    @cached_property
    def ranked(self) -> list[Result]:
        """The complete results, best first."""
        return sorted((result for result in self.results if result.status == "ok"), key=self._sort_key)

    @property
    def best(self) -> list[Result]:
        """The results of rank 1, unless there is no other to beat."""
        return [row.result for row in self.rows if row.rank == 1 and len(self.ranked) > 1]

    @cached_property
    def sweeps(self) -> dict[str, dict[str, dict[Value, Result]]]:
        """Map each swept key to its series. A series has a name, and results that differ only in the key's value."""
        found: dict[str, dict[str, dict[Value, Result]]] = defaultdict(lambda: defaultdict(dict))
        for result in (result for result in self.results if not result.earlier):
            for key, value in result.settings.items():
                others = ",".join(f"{name}={spelling(held)}" for name, held in result.settings.items() if name != key)
                found[key][result.base + f"[{others}]" * bool(others)][value] = result
        return {key: dict(found[key]) for key in sorted(found) if max(map(len, found[key].values())) > 1}

    def _sort_key(self, result: Result) -> float:
        # The mean is rounded, so that the order of a sum cannot give equal means different ranks.
        return float(f"{-self.metric.sign * result.mean:.12g}")

    @cached_property
    def rows(self) -> list[Row]:
        """The ranked results, best first, and then the others."""
        unranked = [Row(result) for result in self.results if result.status != "ok"]
        if not self.ranked:
            return unranked
        scores = [result.scores for result in self.ranked]
        keys = [self._sort_key(result) for result in self.ranked]
        means = self.design.means(scores)
        low, high = np.clip([means.low, means.high], *self.metric.bounds)
        ranks = (np.searchsorted(keys, keys) + 1).tolist()
        ties = self.design.ties(scores, best=0)
        verdicts: list[Verdict] = ["best", *(VERDICTS[tied] for tied in ties[1:])]
        return [*map(Row, self.ranked, ranks, low, high, ties, verdicts), *unranked]

    def compare(self, reference: str) -> list[Comparison]:
        """Compare every other result with the one that has this label. The list is empty if there is no such one."""
        base = next((result for result in self.results if result.label == reference), None)
        others = [row.result for row in self.rows if row.result is not base]
        if base not in self.ranked:
            return [Comparison(result) for result in others] if base else []
        rivals = np.flatnonzero([result is not base for result in self.ranked])
        scores = [result.scores for result in self.ranked]
        estimate = self.design.differences(scores, rivals, np.full_like(rivals, self.ranked.index(base)))
        tested = list(map(Comparison, others, *estimate, holm(estimate.p)))
        return tested + [Comparison(result) for result in others[len(tested) :]]


class Ranking:
    """Results sorted onto leaderboards, which are in the order of their benchmarks' names."""

    def __init__(self, shown: Sequence[Result]) -> None:
        self.shown = shown
        groups: dict[str, dict[Any, dict[Any, list[Result]]]] = defaultdict(lambda: defaultdict(dict))
        newest = {result.record.benchmark for result in shown if result.record.rules == RULES}
        outdated = {result for result in shown if result.record.benchmark in newest and result.had_other_rules}
        for result in sorted(shown, key=lambda result: (result.record.benchmark, result.scored_on is None)):
            by_data = groups[result.record.benchmark][result.budget]
            # A result that never saw data has no score to misplace, so it joins the latest leaderboard of its budget.
            key = result.scored_on and (result.scored_on, result in outdated)
            by_data.setdefault(key or next(reversed(by_data), None), []).append(result)
        self.boards: list[Leaderboard] = []
        for by_budget in groups.values():
            members = [results for by_data in by_budget.values() for results in by_data.values()]
            self.boards += map(Leaderboard, _titles([results[0] for results in members], outdated), members)

    def problems(self) -> list[str]:
        """Return one line for each result that lacks data, failed or is incomplete."""
        return [
            " ".join(f"{result.label} on {board.title}: {result.status}: {result.reason}".split()).removesuffix(":")
            for board in self.boards
            for result in board.results
            if result.status not in ("ok", "skipped")
        ]

    def overview(self) -> pd.DataFrame:
        """Return mean scores as models × tables, then each model's mean rank and how many tables ranked it."""
        scores: dict[str, dict[str, float]] = {result.label: {} for result in self.shown}
        ranks: dict[str, list[int]] = {label: [] for label in scores}
        for board in self.boards:
            for row in board.rows:
                if row.rank:
                    scores[row.result.label][board.title] = row.result.mean
                    ranks[row.result.label].append(row.rank)
        titles = [board.title for board in self.boards]
        frame = pd.DataFrame(list(scores.values()), pd.Index(list(scores), name="model"), titles, dtype=float)
        frame["mean rank"] = [np.mean(places) if places else np.nan for places in ranks.values()]
        frame["ranked in"] = [len(places) for places in ranks.values()]
        return frame.sort_values(["ranked in", "mean rank"], ascending=[False, True])

    def comparisons(self, reference: str) -> dict[Leaderboard, list[Comparison]]:
        """Compare the models with the reference, on every leaderboard that has it."""
        if reference not in (labels := {result.label for result in self.shown}):
            raise unknown("reference model", reference, labels)
        return {board: rows for board in self.boards if (rows := board.compare(reference))}


def _size_from_scores(results: Sequence[Result]) -> int:
    """Recover the number of test items, which format 1 did not record, from the metrics that are shares of them.

    A fraction may have been reduced, so the size can come out too small. That only makes the tests more cautious.
    """
    shares = {run.get("accuracy", run.get("hits@10")) for result in results for run in result.metrics[:30]}
    return max((Fraction(share).limit_denominator().denominator for share in shares if share is not None), default=0)


def _titles(firsts: list[Result], outdated: set[Result]) -> list[str]:
    """Title one benchmark's leaderboards, given the first result of each, by whatever tells them apart."""
    traits = {result: _traits(result) + ["earlier rules"] * (result in outdated) for result in firsts}
    counts = Counter(trait for result in firsts for trait in traits[result])
    titles = []
    for result in firsts:
        notes = [trait for trait in traits[result] if counts[trait] < len(firsts)] + ["cut down"] * bool(result.cuts)
        titles.append(f"{result.record.benchmark} ({', '.join(notes)})" if notes else result.record.benchmark)
    repeated = Counter(titles)
    return [title if repeated[title] == 1 else f"{title}, splits {n}" for n, title in enumerate(titles, 1)]


def _traits(result: Result) -> list[str]:
    record = result.record
    return [
        f"v{record.version}",
        record.metric,
        f"{record.trials} trials" if record.trials else "rerun" if "chosen_by" in record.overrides else "recipes",
        *("pruned" if key == "prune" else f"{key}={value}" for key, value in sorted(record.overrides.items())),
        f"data {record.data.digest[:6]}" if record.data else "no data",
        *["standardised"] * bool(record.data and record.data.standardised),
        *(record.data.preprocessing if record.data else ()),
    ]
