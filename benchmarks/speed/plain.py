"""The yardstick: one run at a time, as a careful PyTorch Geometric user writes it.

Data stays on the device, GCN's normalisation is cached, Adam is fused, and an epoch is one training pass and one
validation pass. Test data is scored only when validation improves. The networks are those of gnnbench's skeleton,
or a user's own class.
"""

import inspect
import runpy
import time
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch_geometric import nn as pyg
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.utils import negative_sampling, to_undirected

from gnnbench.data.dataset import Prepared
from gnnbench.engine.schedules import planned_rates

Params = dict[str, Any]
ACTIVATIONS = {"relu": nn.ReLU, "elu": nn.ELU}
NORMS = {"none": nn.Identity, "batch": nn.BatchNorm1d, "layer": nn.LayerNorm}
POOLS = {"sum": pyg.global_add_pool, "mean": pyg.global_mean_pool, "max": pyg.global_max_pool}
ATOM_LEVELS, BOND_LEVELS = [119, 5, 12, 12, 10, 6, 6, 2, 2], [5, 6, 2]


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    if x.layout == torch.strided:
        return F.dropout(x, rate, training)
    return torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), F.dropout(x.values(), rate, training), x.shape)


class Codes(nn.Module):
    """Embeds each column of codes and sums them, as OGB's atom and bond encoders do."""

    def __init__(self, levels: list[int], width: int) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(count, width) for count in levels)
        for table in self.tables:
            nn.init.xavier_uniform_(table.weight)

    def forward(self, codes: Tensor) -> Tensor:
        return sum(table(column) for table, column in zip(self.tables, codes.unbind(1), strict=True))


class Gine(nn.Module):
    def __init__(self, p: Params) -> None:
        super().__init__()
        width = p["hidden"]
        first = nn.Linear(width, 2 * width), NORMS[p["norm"]](2 * width), ACTIVATIONS[p["activation"]]()
        self.conv = pyg.GINEConv(nn.Sequential(*first, nn.Linear(2 * width, width)), train_eps=True)
        self.bonds = Codes(BOND_LEVELS, width)

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor) -> Tensor:
        return self.conv(x, edge_index, self.bonds(edge_attr))


def layer(model: str, inputs: int, outputs: int, last: bool, p: Params) -> nn.Module:
    if model == "gat":
        heads = 1 if last else p["heads"]
        return pyg.GATConv(inputs, outputs // heads, heads, dropout=p["attention_dropout"])
    if model == "pyg:GATv2Conv":
        return pyg.GATv2Conv(inputs, outputs)
    if model == "gine":
        return Gine(p)
    if model == "gin":
        hidden = p["hidden"]
        first = nn.Linear(inputs, hidden), NORMS[p["norm"]](hidden), ACTIVATIONS[p["activation"]]()
        return pyg.GINConv(nn.Sequential(*first, nn.Linear(hidden, outputs)))
    return pyg.GCNConv(inputs, outputs, cached="pooling" not in p and not p.get("hide_targets"))


class Block(nn.Module):
    def __init__(self, model: str, inputs: int, p: Params) -> None:
        super().__init__()
        width, norm, activation = p["hidden"], NORMS[p["norm"]], ACTIVATIONS[p["activation"]]
        self.conv = layer(model, inputs, width, False, p)
        self.after = nn.Sequential(nn.Identity() if model == "gin" else norm(width), activation())
        self.residual = p["residual"]
        self.projection = nn.Linear(inputs, width) if p["residual"] and inputs != width else None
        if p["ffn"]:
            self.ffn = nn.Sequential(nn.Linear(width, 2 * width), activation(), nn.Linear(2 * width, width))
        self.ffn_norm = norm(width) if p["ffn"] else None

    def forward(self, x: Tensor, dropped: Tensor, *edges: Tensor) -> Tensor:
        out = self.after(self.conv(dropped, *edges))
        if self.residual:
            out = out + (self.projection(dropped) if self.projection else x)
        return self.ffn_norm(out + self.ffn(out)) if self.ffn_norm else out


class Net(nn.Module):
    def __init__(self, model: str, features: int, outputs: int, p: Params) -> None:
        super().__init__()
        self.p, width = p, p["hidden"]
        self.stem = None
        if model == "gine" or p["stem"]:
            first = Codes(ATOM_LEVELS, width) if model == "gine" else nn.Linear(features, width)
            self.stem = nn.Sequential(first, ACTIVATIONS[p["activation"]]())
        widths = [width if self.stem else features] + [width] * p["layers"]
        self.blocks = nn.ModuleList(Block(model, n, p) for n in widths[: p["layers"] - (p["head"] == "none")])
        joined = width * (p["layers"] if p["head"] == "jumping" else 1) * len(p.get("pooling", "").split("+"))
        self.last = layer(model, widths[-2], outputs, True, p) if p["head"] == "none" else nn.Linear(joined, outputs)
        if p.get("decoder") == "mlp":
            self.decoder = nn.Sequential(nn.Linear(outputs, outputs), nn.ReLU(), nn.Linear(outputs, 1))

    def forward(
        self, x: Tensor, edge_index: Tensor, batch: Tensor | None = None, graphs: int | None = None, *bonds: Tensor
    ) -> Tensor:
        p, states = self.p, []
        x = dropped = dropout(x, p["dropout"], self.training) if p["drop_input"] else x
        if self.stem:
            x = self.stem(x)
            dropped = dropout(x, p["dropout"], self.training)
        for block in self.blocks:
            x = block(x, dropout(x, p["dropout"], self.training) if states else dropped, edge_index, *bonds)
            states.append(x)
        x = torch.cat(states, 1) if p["head"] == "jumping" else x
        if batch is not None:
            x = torch.cat([POOLS[how](x, batch, graphs) for how in p["pooling"].split("+")], 1)
        x = dropout(x, p["dropout"], self.training) if states else dropped
        return self.last(x, edge_index) if p["head"] == "none" else self.last(x)


def node_features(prepared: Prepared, p: Params, device: str, sparse: bool) -> Tensor:
    x = torch.tensor(prepared.dataset.graphs.x, device=device)
    if p["word_scaling"] != "given":
        x = F.normalize(x, 1 if p["word_scaling"] == "sum" else torch.inf)
    return x.to_sparse_csr() if sparse else x


def score_of(metric: str, outputs: Tensor, y: Tensor) -> float:
    if metric == "roc_auc":
        return roc_auc_score(y.cpu(), outputs.diff().cpu())
    return (outputs.argmax(1) == y).float().mean().item()


class NodeTask:
    def __init__(self, prepared: Prepared, fold: int, p: Params, device: str, sparse: bool) -> None:
        graphs, parts = prepared.dataset.graphs, prepared.folds[fold]
        self.x, self.y = node_features(prepared, p, device, sparse), torch.tensor(prepared.dataset.y, device=device)
        self.edges, self.smoothing = torch.tensor(graphs.edges).long().to(device), p["label_smoothing"]
        self.train, self.val, self.test = (torch.tensor(ids, device=device) for ids in vars(parts).values())
        self.metric = prepared.benchmark.metric

    def losses(self, net: Any) -> Any:
        yield F.cross_entropy(net(self.x, self.edges)[self.train], self.y[self.train], label_smoothing=self.smoothing)

    def scorer(self, net: Any) -> Any:
        outputs = net(self.x, self.edges)
        return lambda ids: score_of(self.metric, outputs[ids], self.y[ids])


class LinkTask:
    def __init__(self, prepared: Prepared, fold: int, p: Params, device: str, sparse: bool) -> None:
        parts: Any = prepared.folds[fold]
        self.x, self.links = node_features(prepared, p, device, sparse), torch.tensor(parts.train.T, device=device)
        self.edges = to_undirected(self.links)
        self.val, self.test = (
            torch.tensor(np.vstack([part.positive, part.negative]).T, device=device) for part in (parts.val, parts.test)
        )
        loops = torch.arange(len(self.x) * p["self_links"], device=device).expand(2, -1)
        self.positive, self.hides = torch.cat([self.links, loops], 1), p["hide_targets"]

    def scores(self, net: Any, z: Tensor, pairs: Tensor) -> Tensor:
        product = z.index_select(0, pairs[0]) * z.index_select(0, pairs[1])
        return net.decoder(product).squeeze(1) if hasattr(net, "decoder") else product.sum(1)

    def losses(self, net: Any) -> Any:
        edges, positive = self.edges, self.positive
        if self.hides:
            hidden = torch.rand(positive.shape[1], device=positive.device) < 0.25
            kept = self.links[:, ~hidden[: self.links.shape[1]]]
            edges, positive = torch.cat([kept, kept.flip(0)], 1), positive[:, hidden]
        pairs = torch.cat([positive, negative_sampling(self.edges, len(self.x), self.links.shape[1])], 1)
        true, false = self.scores(net, net(self.x, edges), pairs).tensor_split([positive.shape[1]])
        yield (F.softplus(-true).mean() + F.softplus(false).mean()) / 2

    def scorer(self, net: Any) -> Any:
        z = net(self.x, self.edges)
        return lambda pairs: roc_auc_score(np.repeat([1, 0], pairs.shape[1] // 2), self.scores(net, z, pairs).cpu())


class GraphTask:
    def __init__(self, prepared: Prepared, fold: int, p: Params, device: str, sparse: bool) -> None:
        dataset, parts, self.device = prepared.dataset, prepared.folds[fold], device
        graphs, x, y = dataset.graphs, torch.tensor(dataset.graphs.x), torch.tensor(dataset.y)
        if prepared.benchmark.features.scaling == "standard":
            seen = x[np.isin(np.arange(len(graphs)), parts.train).repeat(graphs.node_counts)][:, dataset.continuous]
            x[:, dataset.continuous] = (x[:, dataset.continuous] - seen.mean(0)) / seen.std(0)
        bonds, self.metric = [None] * len(graphs), prepared.benchmark.metric
        if "code" in dataset.x_kinds:
            x, bonds = x.long(), torch.tensor(graphs.edge_attr).long().split(graphs.edge_counts.tolist())
        xs = x.split(graphs.node_counts.tolist())
        edges = torch.tensor(graphs.edges).long().split(graphs.edge_counts.tolist(), 1)
        train, val, test = ([Data(xs[i], edges[i], bonds[i], y[i]) for i in ids] for ids in vars(parts).values())
        self.loader, self.smoothing = DataLoader(train, p["batch_size"], shuffle=True), p["label_smoothing"]
        self.val, self.test = ([batch.to(device) for batch in DataLoader(part, 128)] for part in (val, test))

    def outputs(self, net: Any, batch: Batch) -> Tensor:
        bonds = [] if batch.edge_attr is None else [batch.edge_attr]
        return net(batch.x, batch.edge_index, batch.batch, *[batch.num_graphs] * hasattr(net, "blocks"), *bonds)

    def losses(self, net: Any) -> Any:
        for batch in self.loader:
            batch = batch.to(self.device)
            yield F.cross_entropy(self.outputs(net, batch), batch.y, label_smoothing=self.smoothing)

    def scorer(self, net: Any) -> Any:
        def score(part: list[Batch]) -> float:
            outputs = torch.cat([self.outputs(net, batch) for batch in part])
            return score_of(self.metric, outputs, torch.cat([batch.y for batch in part]))

        return score


@dataclass(frozen=True)
class Run:
    fold: int
    seed: int
    params: Params
    final: bool
    our_seconds: float  # for an epoch
    our_score: float


def train(prepared: Prepared, model: str, run: Run, epochs: int, device: str, style: str) -> tuple[float, float]:
    """Seconds, not counting the data's preparation or a compiler's, and the test score at the best epoch."""
    torch.manual_seed(run.seed)
    p, kind = run.params, {"node": NodeTask, "graph": GraphTask, "link": LinkTask}[prepared.benchmark.task]
    task: Any = kind(prepared, run.fold, p, device, style == "sparse")
    start = time.perf_counter()
    outputs = p.get("embedding") or len(prepared.dataset.class_names)
    net = _built(model, prepared.dataset.graphs.x.shape[1], outputs, p).to(device)
    optimizer = torch.optim.AdamW if p["optimizer"] == "adamw" else torch.optim.Adam
    adam = optimizer(_groups(net, p), p["lr"], weight_decay=p["weight_decay"], fused=True)
    call = torch.compile(net, dynamic=kind is GraphTask) if style == "compiled" else net
    best, kept, ticks = -1.0, float("nan"), []
    for rate in planned_rates(p, epochs).tolist():
        net.train()
        for group in adam.param_groups:
            group["lr"] = rate
        for loss in task.losses(call):
            adam.zero_grad()
            loss.backward()
            if p["clip"]:
                nn.utils.clip_grad_norm_(net.parameters(), p["clip"])
            adam.step()
        net.eval()
        with torch.no_grad():
            score = task.scorer(call)
            if (val := score(task.val)) > best:
                best, kept = val, score(task.test) if run.final else kept
        ticks.append(time.perf_counter())
    if style == "compiled":  # its first epochs compile
        return float(np.median(np.diff(ticks))) * epochs, kept
    return ticks[-1] - start, kept


def _built(model: str, features: int, outputs: int, p: Params) -> Any:
    file, _, name = model.rpartition(":")
    if not file.endswith(".py"):
        return Net(model, features, outputs, p)
    kind = runpy.run_path(file)[name]
    kind.forward.__globals__["F"] = SimpleNamespace(**vars(F) | {"dropout": dropout})  # It may get sparse features.
    return kind(features, outputs, **{key: p[key] for key in inspect.signature(kind).parameters if key in p})


def _groups(net: Net, p: Params) -> list[dict[str, Any]]:
    first = list((net.stem or net.blocks[0]).parameters()) if p.get("decay_on") == "first" else list(net.parameters())
    rest = [weight for weight in net.parameters() if not any(weight is other for other in first)]
    return [{"params": first}, {"params": rest, "weight_decay": 0}]
