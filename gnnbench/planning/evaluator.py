"""A prepared benchmark as the search sees it. Its test labels go no further than `score`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gnnbench.data.dataset import Prepared
from gnnbench.errors import InputError
from gnnbench.metrics import metric_named
from gnnbench.store.records import DataRecord, Stage
from gnnbench.tasks.problem import Part, Problem, Split, parts


@dataclass(frozen=True, eq=False)
class Evaluator:
    prepared: Prepared

    @cached_property
    def problem(self) -> Problem:
        return Problem.of(self.prepared)

    @cached_property
    def _parts(self) -> list[tuple[Part, Part, Part]]:
        return [parts(self.prepared, fold) for fold in range(len(self.prepared.folds))]

    def split(self, fold: int, stage: Stage) -> Split:
        train, val, test = self._parts[fold]
        return Split(fold, train, val, test.items if stage == "final" else None)

    def test(self, fold: int) -> Part:
        return self._parts[fold][2]

    def score(self, fold: int, predictions: np.ndarray) -> dict[str, float]:
        from gnnbench.tasks.scoring import score  # scikit-learn is slow to import

        return score(self.problem, predictions, self.test(fold).labels)

    def record(self, folds: int) -> DataRecord:
        prepared, used = self.prepared, self._parts[:folds]
        if metric_named(self.problem.metric).needs_two_classes:
            for fold, (_, *held) in enumerate(used):
                if any(np.ptp(part.labels) == 0 for part in held):
                    raise InputError(
                        f"{prepared.benchmark.name}: {self.problem.metric} needs two classes, and the validation or "
                        f"test part of fold {fold} has one. Use fewer folds, or another metric."
                    )
        train, test = (np.mean([self._size(fold[part]) for fold in used]) for part in (0, 2))
        return DataRecord(
            digest=prepared.data_digest,
            split_digests=list(prepared.split_digests[:folds]),
            total_folds=len(prepared.folds),
            protocol=prepared.protocol,
            pairing=prepared.pairing,
            test_train_ratio=float(test / train),
            feature_set=prepared.dataset.feature_set,
            class_names=list(prepared.dataset.class_names),
        )

    def _size(self, part: Part) -> int:
        return int(part.labels.sum()) if self.problem.task == "link" else len(part.items)
