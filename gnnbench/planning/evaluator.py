"""A prepared benchmark as the search sees it. Its test labels go no further than `score`."""

from copy import copy

import numpy as np

from gnnbench.data.dataset import Prepared, labels_vary
from gnnbench.digest import digest
from gnnbench.errors import InputError
from gnnbench.metrics import metric_named
from gnnbench.models.base import Model
from gnnbench.planning.ablations import Ablation
from gnnbench.spec.base import Params
from gnnbench.store.records import AblationRecord, DataRecord, Stage
from gnnbench.tasks.problem import Part, Problem, Split
from gnnbench.tasks.registry import TASKS


class Evaluator:
    """It hands out the splits that runs train on, and scores the test predictions that come back."""

    def __init__(self, prepared: Prepared) -> None:
        kind = TASKS[prepared.benchmark.task]
        self.prepared, self.problem = prepared, kind.problem_of(prepared)
        self.task, self._parts = kind(self.problem), list(kind.parts_of(prepared))
        self._transformed: dict[tuple[str, int | None], Problem] = {}
        self._ablated: dict[str, Evaluator] = {}
        self.ablation: AblationRecord | None = None

    def ablated(self, settings: Params, seed: int, folds: int) -> "Evaluator":
        """Return the evaluator of the first so many folds with other edges or features. It scores and records alike."""
        if not settings:
            return self
        if (key := digest(settings, seed, folds)) not in self._ablated:
            ablation, twin = Ablation(settings, seed, self.prepared, self.problem), copy(self)
            twin._parts = [[ablation.train(train, at), *held] for at, (train, *held) in enumerate(self._parts[:folds])]
            twin.problem, twin._transformed, twin._ablated = ablation.problem(), {}, {}
            twin.ablation = ablation.record(twin.problem, [train for train, *_ in twin._parts])
            self._ablated[key] = twin
        return self._ablated[key]

    def problem_for(self, model: Model, fold: int = 0) -> Problem:
        """Return the data as this model sees it. A transform sees only training links, which depend on the fold."""
        if (transform := model.transform) is None:
            return self.problem
        key = transform.digest, fold if self.problem.task == "link" else None
        if key not in self._transformed:
            train = self._parts[fold][0] if self.problem.task == "link" else None
            self._transformed[key] = transform.applied(self.problem, train, key[1])
        return self._transformed[key]

    def split(self, fold: int, stage: Stage) -> Split:
        train, val, test = self._parts[fold]
        return Split(fold, train, val, test.items if stage == "final" else None)

    def validated(self, fold: int) -> int:
        return len(self._parts[fold][1].items)

    def test(self, fold: int) -> Part:
        return self._parts[fold][2]

    def score(self, fold: int, predictions: np.ndarray) -> dict[str, float]:
        return self.task.score(predictions, self.test(fold))

    def record(self, folds: int) -> DataRecord:
        """Describe the first so many folds for the ledger, and refuse them if the metric is undefined on one."""
        prepared, used, metric = self.prepared, self._parts[:folds], self.problem.metric
        if metric.startswith("binary_") and (classes := self.problem.target.outputs) != 2:
            raise InputError(
                f"{prepared.benchmark.name}: {metric} needs two classes, and there are {classes}. "
                f"Use {metric.removeprefix('binary_')}, which averages over all classes."
            )
        for fold, (_, *held) in enumerate(used if metric_named(metric).needs_two_classes else ()):
            if not all(labels_vary(part.labels) for part in held):
                raise InputError(
                    f"{prepared.benchmark.name}: {metric} needs two classes, and the validation or "
                    f"test part of fold {fold} has one. Use fewer folds, or another metric."
                )
        train, test = (np.mean([self.task.size(fold[part]) for fold in used]) for part in (0, 2))
        return DataRecord(
            digest=prepared.data_digest,
            split_digests=list(prepared.split_digests[:folds]),
            total_folds=len(prepared.folds),
            protocol=prepared.protocol,
            pairing=prepared.pairing,
            test_train_ratio=float(test / train),
            feature_set=prepared.dataset.feature_set,
            standardised=bool(self.problem.columns.standardised.any()),
            preprocessing=self.task.steps_of_preprocessing([train for train, *_ in used]),
            test_size=float(test),
            validated=list(map(self.validated, range(len(used)))),
            class_names=list(prepared.dataset.class_names),
            target=prepared.dataset.target_kind,
        )
