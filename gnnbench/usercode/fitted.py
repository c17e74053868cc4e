"""A user's model with `fit` and `predict`, which does all of its training itself."""

from typing import Any

import numpy as np
import torch
from scipy.special import logit
from torch_geometric.data import Batch, Data

from gnnbench.errors import ModelError
from gnnbench.models.base import Control, Hyper
from gnnbench.tasks.base import LoaderConfig, Task
from gnnbench.tasks.labels import hidden_label, is_given
from gnnbench.tasks.problem import Problem, Shape, Split
from gnnbench.tasks.registry import TASKS
from gnnbench.usercode.inputs import ON_REQUEST, batch_inputs, in_pygs_names, offered
from gnnbench.usercode.isolation import keeping_seeds
from gnnbench.usercode.model import UserCode
from gnnbench.usercode.rehearsal import of_one_run

_SUREST = 1e-15  # Probabilities are kept this far from 0 and 1, so that their logarithms are finite.


class UserFitted(UserCode, Control):
    def unfit(self, shape: Shape) -> str | None:
        takes = self.interface.signature.takes
        if shape.task == "link":
            return None if takes else "its predict takes no `pairs`, which a link task needs"
        return f"its predict needs `{next(iter(takes))}`, as only on link tasks" if any(takes.values()) else None

    def built(self, shape: Shape, params: Hyper) -> Any:
        return self.constructed(shape.code_columns or shape.features, shape.outputs, shape, params)

    def predict(self, problem: Problem, split: Split, params: Hyper, items: np.ndarray) -> np.ndarray:
        task = TASKS[problem.task](problem)
        model, inputs = self.bound(task, split.train).built(task.shape, params), _Inputs(task, split)
        with keeping_seeds():
            model.fit(inputs.known())
            arguments, places = inputs.asked(items)
            with torch.no_grad():
                found = model.predict(*arguments)
        scores = _scores(found, task.shape, problem.shape.nodes if problem.task == "node" else len(items))[places]
        mean, std = task.preprocessing(split).target_scaler
        return scores if problem.task == "link" else (scores - mean) / std


class _Inputs:
    """Makes the `Data` for `fit` and `predict`: on the CPU, and with the features as a network gets them."""

    def __init__(self, task: Task, split: Split) -> None:
        self.shape, self.target, self.train = task.shape, task.problem.target, split.train
        self.loader = task.loader(LoaderConfig([task.preprocessing(split)], {}, sparse=False))
        self.names = [name for name in offered(self.shape) if name not in (*ON_REQUEST, "batch", "ptr", "num_graphs")]

    def known(self) -> Data:
        if self.shape.task == "graph":
            return self._graphs(self.train.items, torch.tensor(self.train.labels))
        data = self._data(self.train.items)
        if self.shape.task == "node":
            data.y = self._hidden(self.shape.nodes)
            data.y[self.train.items] = torch.tensor(self.train.labels)
            data.train_mask = is_given(data.y)
        else:  # A transform or an ablation may have put other links in `edge_index`.
            data.pos_edge_label_index = torch.tensor(self.train.items.T, dtype=torch.long)
        return data

    def asked(self, items: np.ndarray) -> tuple[tuple[Any, ...], np.ndarray]:
        """Return the arguments of `predict`, and the place of each item in its answer."""
        if self.shape.task == "node":
            return (self.known(),), items
        if self.shape.task == "link":
            (batch,) = self.loader.held_out([items])
            return (self.known(), batch.sorted_pairs[0]), batch.pair_places[0].numpy()
        order = np.random.default_rng(0).permutation(len(items))  # Many data sets list their graphs class by class.
        return (self._graphs(items[order], self._hidden(len(items))),), order.argsort()

    def _hidden(self, rows: int) -> torch.Tensor:
        labels = self.train.labels
        return torch.tensor(np.full((rows, *labels.shape[1:]), hidden_label(self.target), labels.dtype))

    def _graphs(self, items: np.ndarray, y: torch.Tensor) -> Batch:
        graphs = [self._data(item) for item in items[:, None]]
        for graph, label, given in zip(graphs, y[:, None], is_given(y)[:, None], strict=True):
            graph.y, graph.train_mask = label, given
        return Batch.from_data_list(graphs)

    def _data(self, items: np.ndarray) -> Data:
        shape, (batch,) = self.shape, self.loader.held_out([items])
        names = batch_inputs(self.names, shape, shape.code_columns > 0, shape.edge_code_columns > 0)
        flat = [name for name in shape.flat if name != "x" or shape.code_columns]
        return Data.from_dict(in_pygs_names(of_one_run(batch, names), self.names, shape, flat))


def _scores(found: Any, shape: Shape, rows: int) -> np.ndarray:
    """Check what `predict` has returned, and turn probabilities into logits."""
    scores = np.asarray(found.detach().cpu() if isinstance(found, torch.Tensor) else found)
    two_classes = shape.target == "classes" and shape.outputs == 2
    if scores.dtype.kind not in "biuf" or (shape.target == "classes" and scores.ndim == 1 and scores.dtype.kind != "f"):
        raise ModelError("predict must return scores, as scikit-learn's predict_proba does, and not classes.")
    scores = (scores[:, None] if scores.ndim == 1 else scores).astype(np.float64)
    if scores.shape not in [(rows, shape.outputs), *[(rows, 1)] * two_classes]:
        unit = {"node": "nodes", "graph": "graphs", "link": "pairs"}[shape.task]
        raise ModelError(
            f"predict gave {list(scores.shape)}, and must give [{rows}, {shape.outputs}] for {rows} {unit}."
        )
    if shape.target != "numbers" and scores.min() >= 0 and scores.max() <= 1:
        if shape.target != "classes" or scores.shape[1] == 1:
            scores = logit(scores.clip(_SUREST, 1 - _SUREST))
        else:
            scores = np.log(scores.clip(min=_SUREST))
    scores = np.pad(scores, ((0, 0), (shape.outputs - scores.shape[1], 0)))
    return scores[:, 0] if shape.task == "link" else scores
