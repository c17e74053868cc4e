"""Results that may be ranked together, and their ranking."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gnnbench.metrics import metric_named
from gnnbench.report.result import Result
from gnnbench.report.statistics import Design, holm, sample_variance
from gnnbench.store.records import ResultRecord


@dataclass(frozen=True)
class Standing:
    """A result's place on its board. Only a complete result has a rank, an interval and a tie mark."""

    result: Result
    rank: int | None = None
    low: float = np.nan
    high: float = np.nan
    tied: bool | None = None

    @property
    def mean(self) -> float:
        return float(self.result.scores.mean()) if len(self.result.scores) else np.nan

    @property
    def std(self) -> float:
        return sample_variance(self.result.scores) ** 0.5

    @property
    def parameters(self) -> int | None:
        """The median, since each fold chooses its own architecture."""
        counts = np.sort(self.result.scored["parameters"])
        return int(counts[len(counts) // 2]) if len(counts) else None


@dataclass(frozen=True)
class Comparison:
    """A result minus the reference."""

    result: Result
    difference: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan
    p_holm: float = np.nan


@dataclass(frozen=True, eq=False)
class Board:
    """Results on the same benchmark version, data, folds and budget. The first stands for what they share."""

    title: str
    results: Sequence[Result]

    @property
    def shared(self) -> ResultRecord:
        return self.results[0].record

    @property
    def folds(self) -> int:
        return self.results[0].folds

    @property
    def percent(self) -> bool:
        return metric_named(self.shared.metric).percent

    @property
    def sign(self) -> int:
        return metric_named(self.shared.metric).sign

    @property
    def design(self) -> Design:
        data = self.shared.data
        if data is None or self.folds == 1:
            # After a search the seeds share one choice of hyperparameters, whose noise no test over seeds can see.
            return Design("none" if self.shared.trials else "welch")
        return Design("paired") if data.pairing == "paired" else Design("corrected", data.test_train_ratio)

    @cached_property
    def ranked(self) -> list[Result]:
        """The complete results, best first."""
        return sorted((result for result in self.results if result.status == "ok"), key=self._loss)

    def _loss(self, result: Result) -> float:
        # Rounded, so that the order of a sum cannot split equal means.
        return float(f"{-self.sign * result.scores.mean():.12g}")

    @cached_property
    def standings(self) -> list[Standing]:
        unranked = [Standing(result) for result in self.results if result.status != "ok"]
        if not self.ranked:
            return unranked
        scores = [result.scores for result in self.ranked]
        losses = [self._loss(result) for result in self.ranked]
        means = self.design.means(scores)
        low, high = np.clip([means.low, means.high], 0, 1 if self.percent else None)
        ranks = (np.searchsorted(losses, losses) + 1).tolist()
        return [*map(Standing, self.ranked, ranks, low, high, self.design.ties(scores, best=0)), *unranked]

    def compare(self, reference: str) -> list[Comparison]:
        """Every other result against the one with this label; nothing if the board lacks it."""
        base = next((result for result in self.results if result.label == reference), None)
        others = [standing.result for standing in self.standings if standing.result is not base]
        if base not in self.ranked:
            return [Comparison(result) for result in others] if base else []
        rivals = np.flatnonzero([result is not base for result in self.ranked])
        scores = [result.scores for result in self.ranked]
        estimate = self.design.differences(scores, rivals, np.full_like(rivals, self.ranked.index(base)))
        tested = list(map(Comparison, others, *estimate, holm(estimate.p)))
        return tested + [Comparison(result) for result in others[len(tested) :]]


def cut_down(result: Result) -> list[str]:
    """How a result falls short of its benchmark's protocol."""
    data, overrides = result.record.data, result.record.overrides
    folds = [f"{result.folds} of {data.total_folds} folds"] if data and result.folds < data.total_folds else []
    return folds + ([f"at most {overrides['epochs']} epochs"] if "epochs" in overrides else [])


def arrange(results: Sequence[Result]) -> list[Board]:
    """Sort results onto boards, by benchmark name."""
    groups: dict[tuple[str, Any], dict[Any, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in sorted(results, key=lambda result: (result.record.benchmark, result.ground is None)):
        grounds = groups[result.record.benchmark, result.budget]
        # A result that never saw data has no score to misplace, so it joins the latest board of its budget.
        grounds[result.ground or next(reversed(grounds), None)].append(result)
    benchmarks: dict[str, list[list[Result]]] = defaultdict(list)
    for (benchmark, _), grounds in groups.items():
        benchmarks[benchmark] += grounds.values()
    return [
        Board(title, members)
        for boards in benchmarks.values()
        for title, members in zip(_titles([members[0] for members in boards]), boards, strict=True)
    ]


def _titles(firsts: list[Result]) -> list[str]:
    """The benchmark's name, with whatever tells its boards apart."""
    traits = [_traits(result) for result in firsts]
    counts = Counter(trait for own in traits for trait in own)
    titles = []
    for result, own in zip(firsts, traits, strict=True):
        notes = [trait for trait in own if counts[trait] < len(firsts)] + ["cut down"] * bool(cut_down(result))
        titles.append(f"{result.record.benchmark} ({', '.join(notes)})" if notes else result.record.benchmark)
    repeated = Counter(titles)
    return [title if repeated[title] == 1 else f"{title}, splits {n}" for n, title in enumerate(titles, 1)]


def _traits(result: Result) -> list[str]:
    record = result.record
    return [
        f"v{record.version}",
        record.metric,
        f"{record.trials} trials" if record.trials else "recipes",
        *(f"{key}={value}" for key, value in sorted(record.overrides.items())),
        f"data {record.data.digest[:6]}" if record.data else "no data",
        *["standardised"] * bool(record.data and record.data.standardised),
    ]
