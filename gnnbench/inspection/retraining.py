"""The part of `inspect` that runs in a worker: it trains one run alone, and takes its embeddings on the way."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import Linear, MessagePassing

from gnnbench.engine.devices import worker_device
from gnnbench.engine.jobs import open_trainer
from gnnbench.engine.pack import Pack
from gnnbench.engine.plans import Outcome, Plan
from gnnbench.engine.training import Trainer
from gnnbench.ops.features import SparseFeatures
from gnnbench.tasks.batch import Batch
from gnnbench.usercode.state import tensors


@dataclass(frozen=True, eq=False)
class Retrained:
    outcome: Outcome
    snapshots: dict[int, np.ndarray]  # the sample's embeddings by epoch; 0 is before training
    # The other fields are of the best epoch.
    embeddings: np.ndarray
    weights: dict[str, np.ndarray]
    link_scores: np.ndarray | None  # of the queried node with every node


def retrain(plan: Plan, wanted_device: str, sample: np.ndarray, epochs: Collection[int], node: int | None) -> Retrained:
    """Train the plan's one run, and embed the items of `sample` after each of these `epochs`."""
    graphs, snapshots, link_scores = plan.problem.graphs, {}, None
    with open_trainer(plan, worker_device(wanted_device)) as trainer:
        for _ in chain([None], trainer.train()):
            if trainer.epoch in epochs:
                snapshots[trainer.epoch] = embed(trainer, trainer.pack, sample)
        (outcome,), best = trainer.outcomes.values(), Pack(trainer.pack.module, trainer.progress.best_weights())
        every = np.arange(len(graphs) if plan.problem.task == "graph" else len(graphs.x))
        if node is not None:
            pairs = np.stack([np.full_like(every, node), every], 1).astype(np.int32)
            link_scores = _array(trainer.predict(best, trainer.loader.held_out([pairs]))[0])
        weights = {name: _array(tensor) for name, tensor in tensors(best.module).items()}
        return Retrained(outcome, snapshots, embed(trainer, best, every), weights, link_scores)


def embed(trainer: Trainer, pack: Pack, items: np.ndarray) -> np.ndarray:
    """Return embeddings [items, width]. Draws that a user's model makes here must not change its training."""
    task, device = trainer.plan.problem.task, trainer.task.device
    with torch.random.fork_rng([device] * (device.type == "cuda")):
        if task == "graph":
            batches = trainer.loader.held_out([items])
            return np.concatenate([_last_input(trainer, pack, batch, batch.graph_count) for batch in batches])
        nodes = len(trainer.plan.problem.graphs.x)
        (batch,) = trainer.loader.held_out([np.zeros((1, 2), np.int32) if task == "link" else np.arange(nodes)])
        return (_encoded(trainer, pack, batch) if task == "link" else _last_input(trainer, pack, batch, nodes))[items]


def _encoded(trainer: Trainer, pack: Pack, batch: Batch) -> np.ndarray:
    seen = []
    with pack.module.get_submodule("encoder").register_forward_hook(lambda module, args, out: seen.append(out)):
        trainer.predict(pack, [batch])
    # A model that scores the pairs itself shows no embeddings, so the input of its last layer stands in.
    return _array(seen[-1]) if seen else _last_input(trainer, pack, batch, len(trainer.plan.problem.graphs.x))


def _last_input(trainer: Trainer, pack: Pack, batch: Batch, rows: int) -> np.ndarray:
    """Return the input of the last linear map or layer that has a row for each item.

    If that is just the features, the model has no hidden layer, and its output is returned instead.
    """
    seen: list[Tensor] = []

    def note(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any) -> None:
        given = next(iter([*args, *kwargs.values()]), None)
        if isinstance(given, Tensor) and given.ndim == 2 and len(given) == rows:
            seen[:] = [given]  # A layer returns after the maps inside it, and so it wins.

    with ExitStack() as hooks:
        for module in pack.module.modules():
            if isinstance(module, nn.Linear | Linear | MessagePassing) and list(module.parameters()):
                hooks.enter_context(module.register_forward_hook(note, with_kwargs=True))
        outputs = trainer.predict(pack, [batch])[0]
    raw = not seen or isinstance(seen[0], SparseFeatures)
    raw = raw or (isinstance(batch.x, Tensor) and torch.equal(seen[0], batch.x[0]))
    return _array(outputs if raw else seen[0])


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().to_dense().cpu().numpy().copy()
