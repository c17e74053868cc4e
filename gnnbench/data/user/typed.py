"""What a graph with several kinds of node needs besides its arrays `node_type` and `edge_type`."""

from dataclasses import dataclass, replace

import numpy as np

from gnnbench.data.dataset import Dataset, Fold
from gnnbench.errors import InputError


@dataclass(frozen=True, eq=False)
class Types:
    """An .npz file holds these arrays under the same names."""

    node_type_names: np.ndarray
    edge_type_names: np.ndarray
    labelled_nodes: np.ndarray  # The labels and the masks have a row for each of these, which are all of one kind.

    def notes(self) -> list[str]:
        named = {"node_type": self.node_type_names, "edge_type": self.edge_type_names}
        return [
            f"  {key}: {', '.join(f'{n} = {name}' for n, name in enumerate(names))}" for key, names in named.items()
        ]

    def completed(self, dataset: Dataset, node_type: np.ndarray) -> Dataset:
        """Give every node a name and a row of the labels, and make sure that models can tell a kind's nodes apart."""
        x, nodes = dataset.graphs.x, self.labelled_nodes
        kinds = (x[node_type == kind] for kind in range(len(self.node_type_names)))
        plain = bool(x.size) and any(len(rows) > 1 and _constant(rows).all() for rows in kinds)
        dataset = replace(dataset, plain_nodes=plain, node_names=self._names(node_type))
        if dataset.y is None:
            return dataset
        if not np.isin(dataset.graphs.edges[1], nodes).any():
            raise InputError(
                f"No edge leads to the labelled kind '{self.node_type_names[node_type[nodes[0]]]}', so no message "
                "would reach it. Add the reverse relations with ToUndirected, or pass --no-directed."
            )
        y = np.full((len(x), *dataset.y.shape[1:]), np.nan if dataset.y.dtype.kind == "f" else -1, dataset.y.dtype)
        y[nodes] = dataset.y
        folds = tuple(Fold(*(nodes[part] for part in vars(fold).values())) for fold in dataset.given_folds)
        return replace(dataset, y=y, given_folds=folds)

    def _names(self, node_type: np.ndarray) -> np.ndarray:
        """Name each node by its kind and its number within that kind, as in "paper:90"."""
        names = np.empty(len(node_type), object)
        for number, kind in enumerate(self.node_type_names):
            names[node_type == number] = [f"{kind}:{node}" for node in range((node_type == number).sum())]
        return names


def _constant(rows: np.ndarray) -> np.ndarray:
    return (rows == rows[:1]).all(axis=0)
