"""Stops at an array that gives away the labels, the split, or the held-out links."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from gnnbench.data.dataset import Dataset
from gnnbench.data.edges import owners
from gnnbench.data.structural import PYG_ENCODINGS, Encodings, is_named_like_encoding, is_named_like_sign
from gnnbench.data.user.attributes import Attributes
from gnnbench.data.user.leaks import FOLLOWS_DEGREE, Leaks
from gnnbench.data.user.options import ArrayOptions, flag
from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName

USE_A_TRANSFORM = "Make it in your model's `transform`, which gets only the training links"


class ArrayLeaks:
    """`edge_index` and all the arrays to be tested have their rows as the user gave them."""

    def __init__(self, dataset: Dataset, edge_index: np.ndarray, options: ArrayOptions, task: TaskName, where: str):
        self.dataset, self.edge_index, self.options, self.task, self.where = dataset, edge_index, options, task, where
        y = dataset.y
        self.node_y = y[owners(dataset.graphs.node_ptr)] if y is not None and task == "graph" else y

    def refuse_encodings(self, of_nodes: Mapping[str, np.ndarray]) -> None:
        """No option waives this test, since an encoding of the whole graph is never fair on a link task."""
        encodings = Encodings(self.edge_index, len(self.dataset.graphs.x))
        for name, values in of_nodes.items() if self.task == "link" else ():
            columns = values.reshape(len(values), -1).T if values.dtype.kind == "f" else ()
            found = (f"column {n} is {kind}" for n, column in enumerate(columns) if (kind := encodings.name_of(column)))
            problem = "each column is an encoding" if name in PYG_ENCODINGS else next(found, None)
            if not problem and encodings.hold_adjacency(values.reshape(len(values), -1)):
                problem = "a block of columns is the adjacency matrix"
            if problem:
                raise InputError(
                    f"{self.where}: in '{name}', {problem} of the whole graph, so it gives away the held-out links. "
                    f"{USE_A_TRANSFORM}, and remove it from the data."
                )
            if is_named_like_encoding(name) or is_named_like_sign(name):
                raise InputError(
                    f"{self.where}: '{name}' is named like an encoding of the whole graph, which would give away the "
                    f"held-out links. {USE_A_TRANSFORM}. If it was not computed from the links, give it another name."
                )

    def refuse_weights(self, name: str, weights: np.ndarray) -> None:
        if self.task == "link" and Encodings(self.edge_index, len(self.dataset.graphs.x)).are_normalised(weights):
            raise InputError(
                f"{self.where}: '{name}' is normalised by the whole graph's degrees, so it counts the held-out links. "
                f"Give the graph without `GCNNorm`, or leave the weights out with {flag('ignore', name)}."
            )

    def refuse_features(self, key: str, names: Sequence[str], values: np.ndarray) -> None:
        """Features that the user chose by name are what they meant, so only the others are tested."""
        skipped = not names or getattr(self.options, key) is not None or (key, self.task) == ("edge_features", "node")
        if not skipped and (problem := self._problem(values, key == "edge_features")):
            raise InputError(
                f"{self.where}: in '{names[0]}', {problem}. Remove it, or leave the array out with "
                f"{flag('ignore', names[0])}. If it is a fair feature, pass {flag(key, names[0])}."
            )

    def refuse_attributes(self, attributes: Attributes, secrets: Mapping[str, np.ndarray]) -> None:
        """`secrets` are the labels and the masks. Every attribute is chosen by name, so that alone waives nothing."""
        for key, named in (("features", attributes.of_nodes), ("edge_features", attributes.of_edges)):
            for name, values in named.items():
                copied = (other for other, secret in secrets.items() if np.array_equal(values.ravel(), secret.ravel()))
                if original := next(copied, None):
                    raise InputError(
                        f"{self.where}: the attribute '{name}' equals '{original}', which no model may see. Remove it."
                    )
                is_fair = name in (getattr(self.options, key) or ())
                if not is_fair and (problem := self._problem(values.reshape(len(values), -1), key != "features")):
                    raise InputError(
                        f"{self.where}: in the attribute '{name}', {problem}. Remove it. If it is a fair feature, "
                        f"which the baselines should get too, name it in --{key.replace('_', '-')} as well."
                    )

    def _problem(self, matrix: np.ndarray, of_edges: bool) -> str | None:
        targets = [] if self.node_y is None else list(np.atleast_2d(self.node_y.T))
        labels: Iterable[np.ndarray | None] = targets or [None]
        if of_edges:
            labels = (y[ends] for y in targets for ends in self.edge_index[: 1 if self.task == "graph" else 2])
        columns = {f"column {number}": values for number, values in enumerate(matrix.T)}
        if matrix.size and (matrix.sum(axis=1) == 1).all() and (np.count_nonzero(matrix, axis=1) == 1).all():
            columns["the place of the 1 in each row"] = matrix.argmax(axis=1)
        for leaks in (Leaks(self.dataset, self.edge_index, each) for each in labels):
            for title, values in columns.items():
                if problem := leaks.given_away(values):
                    return f"{title} {problem}"
            if not of_edges and leaks.hold_one_hot_degree(matrix):
                return f"a block of one-hot columns {FOLLOWS_DEGREE}"
        return None
