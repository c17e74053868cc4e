"""What a task must provide, and what the three tasks have in common."""

import io
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from gnnbench.data.dataset import Fold, Prepared
from gnnbench.data.edges import weight_columns
from gnnbench.digest import digest
from gnnbench.spec.base import Params
from gnnbench.tasks.batch import Batch
from gnnbench.tasks.drop_edge import PRIME, drop_edges
from gnnbench.tasks.labels import label_type, with_gaps
from gnnbench.tasks.problem import SPARSE_BELOW, Part, Problem, Split
from gnnbench.tasks.targets import Classes, Labels, Numbers, Target, Truth

T = TypeVar("T")
CPU = torch.device("cpu")


def whole_or(params: Params, key: str, default: int) -> int:
    """Read a positive whole hyperparameter. A user's model may lack the key, or mean something else by it."""
    return value if isinstance(value := params.get(key), int) and value > 0 else default


@dataclass(frozen=True)
class Work:
    """What a part of a network adds to the estimates of one run."""

    floats: float = 0  # that it holds at the peak
    nanoseconds: float = 0  # for each epoch, on one core

    def __add__(self, other: "Work") -> "Work":
        return Work(self.floats + other.floats, self.nanoseconds + other.nanoseconds)

    @classmethod
    def of_weights(cls, count: float, steps: int) -> "Work":
        """Gradients, Adam's state and the best epoch's weights are copies of them."""
        return cls(8 * count, 3 * steps * count)


@dataclass(frozen=True)
class Workload:
    """How much data one run goes through, for estimates of its time and memory."""

    nodes: float  # in an epoch
    edges: float
    peak_nodes: float  # in the largest forward pass
    peak_edges: float
    steps: int = 1  # in an epoch
    pairs: float = 0  # that an epoch scores
    held_edges: float = 0  # of the validation batches, which stay on the device
    held_graphs: int = 0  # in the largest validation batch

    def dense(self, maps: float, width: int) -> Work:
        """Estimate so many linear maps of all nodes, from `width` to `width`, with what follows each."""
        states = Work(3 * maps * self.peak_nodes * width, maps * self.nodes * width * (width / 20 + 1))
        return states + Work.of_weights(maps * width**2, self.steps)


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """All that a fold's training part decides besides the weights. It holds no held-out label."""

    target_scaler: np.ndarray  # [2, outputs]: the mean and the standard deviation
    scalers: dict[str, np.ndarray]  # [2, columns] each: the shift and the factor of x, edge_attr or edge_weight
    # On a single graph, predicting may need the training part: its links carry the messages, or its labels are inputs.
    train: Part | None = None


@dataclass(frozen=True)
class Needs:
    """What a model asks of its batches, beyond what the built-in ones do."""

    edge_index: bool = False  # It takes a list of edges, which must be equally long in all runs of a pack.
    labels: bool = False  # It takes training labels as an input, and must be scored on others.
    labels_to_predict: bool = False  # It reads all training labels of a node task, and only in evaluation.
    samples: bool = False  # It trains on [items, samples, outputs], and the samples' losses are averaged.
    scored_labels: bool = False  # It has its own loss, which must see no padding.


@dataclass(frozen=True)
class LoaderConfig:
    """The sequences have an entry for each run of a pack. A loader that only predicts needs no `train` or `seeds`.

    If those two have a single entry, all runs share each step's batch.
    """

    preprocessing: Sequence[Preprocessing]
    params: dict[str, Any]  # the first run's, of which a loader reads only those that a pack agrees in
    sparse: bool = True  # whether mostly-zero features may travel as a sparse matrix
    train: Sequence[Part] = ()
    seeds: Sequence[int] = ()
    padded: bool = False  # whether training batches are padded to a few fixed sizes
    needs: Needs = Needs()
    word_scalings: Sequence[str] = ()


class Task(ABC):
    """A task's rules for one problem, and that problem's data on a device, which is moved there when first needed."""

    def __init__(self, problem: Problem, device: torch.device = CPU, dtype: torch.dtype = torch.float32) -> None:
        self.problem, self.device, self.dtype = problem, device, dtype
        self.shape = problem.shape
        self._fitted: dict[int, Preprocessing] = {}

    @classmethod
    def problem_of(cls, prepared: Prepared) -> Problem:
        """Return what workers may know of a benchmark."""
        benchmark, dataset = prepared.benchmark, prepared.dataset
        kinds, scaled = (dataset.x_kinds, dataset.edge_attr_kinds), benchmark.features.scaling == "standard"
        task, metric, flat = benchmark.task, benchmark.metric, dataset.flat
        key = digest(prepared.data_digest, prepared.split_digests, task, metric, kinds, scaled, *flat)
        graphs, target = dataset.graphs, cls.target_of(prepared)
        return Problem(key, task, metric, graphs, target, *kinds, scaled, flat, bool(weight_columns(graphs)))

    @classmethod
    def target_of(cls, prepared: Prepared) -> Target:
        dataset = prepared.dataset
        assert dataset.y is not None
        if dataset.target_kind == "numbers":
            return Numbers(dataset.y[0].size, prepared.benchmark.metric == "mae", dataset.y.dtype.type)
        return (Classes if dataset.target_kind == "classes" else Labels)(len(dataset.class_names))

    @classmethod
    def parts_of(cls, prepared: Prepared) -> Iterator[list[Part]]:
        """Yield each fold's training, validation and test data."""
        y = prepared.dataset.y
        for fold in prepared.folds:
            assert isinstance(fold, Fold) and y is not None
            yield [Part(items, y[items]) for items in (fold.train, fold.val, fold.test)]

    def size(self, part: Part) -> int:
        """Count a part's examples, as the corrected t-test needs them."""
        return len(part.items)

    def score(self, predictions: np.ndarray, test: Part) -> dict[str, float]:
        from gnnbench.tasks.scoring import score  # Workers never need scikit-learn, which is slow to import.

        return score(self.problem.target, self.problem.metric, predictions, test.labels)

    @abstractmethod
    def workload(self, split: Split, params: Params) -> Workload: ...

    @abstractmethod
    def pack_key(self, split: Split, params: Params) -> Hashable:
        """Return a value that is equal for runs whose batches can be stacked."""

    @abstractmethod
    def degrees(self, train: Part) -> np.ndarray:
        """Return the number of incoming edges of each node that is known in training."""

    @abstractmethod
    def fit(self, train: Part) -> Preprocessing: ...

    @abstractmethod
    def loader(self, config: LoaderConfig) -> "Loader": ...

    def preprocessing(self, split: Split) -> Preprocessing:
        if split.fold not in self._fitted:
            self._fitted[split.fold] = self.fit(split.train)
        return self._fitted[split.fold]

    @cached_property
    def extras(self) -> list[dict[str, Any]]:
        """Each graph's attributes that a transform has made, and that are no arrays of its nodes or edges."""
        assert self.problem.transformed is not None
        return torch.load(io.BytesIO(self.problem.transformed.saved_extras.tobytes()), self.device, weights_only=True)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=self.dtype if array.dtype.kind == "f" else None, device=self.device)

    def scalers(self, preprocessing: Sequence[Preprocessing]) -> dict[str, Tensor]:
        """Stack the runs' scalers as [runs, 2, columns], for each array that has any."""
        names = preprocessing[0].scalers
        return {name: self.tensor(np.stack([fitted.scalers[name] for fitted in preprocessing])) for name in names}

    def steps_of_preprocessing(self, trains: Sequence[Part]) -> list[str]:
        """Name what is done to the data that its digest does not show. Only results that agree in it are compared."""
        problem, columns, edge_columns = self.problem, self.problem.columns, self.problem.edge_columns
        x, centred = problem.graphs.x, columns.standardised.any()
        mostly_zero = centred and problem.task != "graph" and x.shape[1] >= 32
        steps = {
            "continuous columns centred among sparse ones": mostly_zero and np.count_nonzero(x) < SPARSE_BELOW * x.size,
            "columns that are constant in training set to zero": any(map(self._zeroes_a_column, trains)),
            "edge features standardised": edge_columns.standardised.any(),
            "codes embedded": columns.has_codes or edge_columns.has_codes,
            "weights divided by their mean": self.shape.weighted,
        }
        return [step for step, applies in steps.items() if applies]

    def _zeroes_a_column(self, train: Part) -> bool:
        """Tell whether this training part makes a column zero that does vary among the other items."""
        if (scaler := self.fit(train).scalers.get("x")) is None:
            return False
        return bool(np.ptp(self.problem.graphs.x[:, scaler[1] == 0], axis=0).any())

    def _fit(self, train: Part, nodes: np.ndarray | slice, edges: np.ndarray | slice) -> Preprocessing:
        """Fit the scalers to the training labels, and to these rows of the nodes' and the edges' arrays."""
        problem, graphs = self.problem, self.problem.graphs
        scalers = {
            "x": problem.columns.fit_scaler(graphs.x, nodes),
            "edge_attr": problem.edge_columns.fit_scaler(train.edge_arrays.get("edge_attr", graphs.edge_attr), edges),
        }
        if graphs.edge_weight is not None:  # The unit of the weights must not matter, as it would beside a self-loop.
            weights = graphs.edge_weight[edges] if train.weights is None else train.weights
            scalers["edge_weight"] = np.array([[0], [problem.unit_of(weights)]])
        fitted = {name: scaler for name, scaler in scalers.items() if scaler is not None}
        return Preprocessing(problem.target.fit_scaler(train.labels), fitted)


def scaled(values: Tensor, scalers: Tensor | None) -> Tensor:
    """Shift and scale values [runs, rows, columns]."""
    return values if scalers is None else (values - scalers[:, :1]).mul_(scalers[:, 1:])


class Loader(ABC):
    """Makes one pack's batches."""

    def __init__(self, task: Task, config: LoaderConfig) -> None:
        self.config, self.target, self.device = config, task.problem.target, task.device
        self.one_fold = all(fitted is config.preprocessing[0] for fitted in config.preprocessing)
        self.scalers = task.scalers(self.distinct(config.preprocessing))
        # With one of these for each run, a run draws the same numbers in a pack as alone, so that both can be compared.
        self.generators: Sequence[torch.Generator] = ()

    def draw(self, *shape: int, below: int | None = None) -> Tensor:
        """Draw [runs, *shape] random numbers: whole ones if they are to be `below` a number, or else from [0, 1)."""
        draw = partial(torch.rand if below is None else partial(torch.randint, below), device=self.device)
        if self.generators:
            return torch.cat([draw((1, *shape), generator=generator) for generator in self.generators])
        return draw((len(self.config.train), *shape))

    def distinct(self, per_run: Sequence[T]) -> Sequence[T]:
        """Keep only the first run's entry if all runs have one fold, since they then share its tensors."""
        return per_run[:1] if self.one_fold else per_run

    def truth(self, labels: Sequence[np.ndarray]) -> Truth:
        """Move labels to the device. There is an array for each run, or one for all."""
        scalers = np.stack([fitted.target_scaler for fitted in self.config.preprocessing[: len(labels)]])
        return self.target.truth(labels, scalers, self.device)

    def steps(self, epoch: int) -> Iterator[Hashable]:
        """Get each step of an epoch ready, and yield its size. Steps of one size can replay one CUDA graph."""
        yield None

    def step(self, size: Hashable) -> tuple[Batch, Truth]:
        """Return the step that `steps` last got ready."""
        batch, truth = self.training_batch(size)
        if self.config.needs.scored_labels:
            batch = replace(
                batch, scored_labels=self.scored_labels(truth).to(label_type(self.target, batch.graph.dtype))
            )
        if rate := self.config.params.get("drop_edge"):
            draws = self.draw(batch.graph.edges.targets.size, below=PRIME)
            batch = drop_edges(batch, rate, draws, self.config.needs.edge_index)
        return batch, truth

    def scored_labels(self, truth: Truth) -> Tensor:
        """Return the labels [runs, items, ...] for a model's own loss."""
        return with_gaps(truth)

    @abstractmethod
    def training_batch(self, size: Hashable) -> tuple[Batch, Truth]: ...

    @abstractmethod
    def held_out(self, items: Sequence[np.ndarray]) -> Iterator[Batch]:
        """Yield batches whose outputs, once joined, are those of `items`, which has an array for each distinct run."""
