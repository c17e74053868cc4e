"""The reference for the engine: stock PyG layers, PyG's batching and torch.optim, one run at a time."""

import numpy as np
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from sklearn.utils.class_weight import compute_class_weight
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.utils import degree, to_dense_adj

from gnnbench.models.registry import MODELS

ACTIVATIONS = {"relu": nn.ReLU, "elu": nn.ELU, "gelu": nn.GELU, "tanh": nn.Tanh}
NORMS = {"none": nn.Identity, "batch": nn.BatchNorm1d, "layer": nn.LayerNorm}
POOLS = {"sum": pyg.global_add_pool, "mean": pyg.global_mean_pool, "max": pyg.global_max_pool}


class OgbGcn(pyg.MessagePassing):
    """PyG has no layer for OGB's GCN, whose messages take in the edge features."""

    def __init__(self, a, b):
        super().__init__("add")
        self.lin, self.root, self.lin_edge = nn.Linear(a, b), nn.Embedding(1, b), nn.Linear(2, b)

    def forward(self, x, edge_index, edge_attr):
        x, looped = self.lin(x), degree(edge_index[1], len(x), x.dtype)[:, None] + 1
        spread = self.propagate(edge_index, x=x, looped=looped, edge_attr=self.lin_edge(edge_attr))
        return spread + (x + self.root.weight).relu() / looped

    def message(self, x_j, looped_i, looped_j, edge_attr):
        return (x_j + edge_attr).relu() / (looped_i * looped_j).sqrt()


def wide_mlp(a, b, p):
    return [nn.Linear(a, 2 * b), NORMS[p["norm"]](2 * b), ACTIVATIONS[p["activation"]](), nn.Linear(2 * b, b)]


def gine(width, p):
    return pyg.GINEConv(nn.Sequential(*wide_mlp(width, width, p)), train_eps=True, edge_dim=2)


def gps(width, p):
    layer = pyg.GPSConv(width, gine(width, p), p["heads"], act=p["activation"], norm=None)
    layer.norm1, layer.norm2, layer.norm3 = (NORMS[p["norm"]](width) for _ in range(3))
    return layer


def stock_layer(name, a, b, p, depth, last, relations):
    """Build the PyG layer that a built-in model must match, from width `a` to `b`. A new model adds a line here."""
    heads = 1 if last else p.get("heads", 1)
    hidden, norm, activation = p["hidden"], NORMS[p["norm"]], ACTIVATIONS[p["activation"]]
    return {
        "mlp": lambda: nn.Linear(a, b),
        "appnp": lambda: nn.Linear(a, b),
        "gcn": lambda: OgbGcn(a, b) if p.get("edge_features") else pyg.GCNConv(a, b),
        "gae": lambda: pyg.GCNConv(a, b, bias=False),
        "vgae": lambda: pyg.GCNConv(a, b, bias=False),
        "sage": lambda: pyg.SAGEConv(a, b),
        "gin": lambda: pyg.GINConv(
            nn.Sequential(nn.Linear(a, hidden), norm(hidden), activation(), nn.Linear(hidden, b))
        ),
        "gat": lambda: pyg.GATConv(a, b // heads, heads),
        "gatv2": lambda: pyg.GATv2Conv(a, b // heads, heads),
        "sgc": lambda: pyg.SGConv(a, b, p["hops"]),
        "gcnii": lambda: pyg.GCN2Conv(b, p["alpha"], p["theta"], depth),
        "gatedgcn": lambda: pyg.ResGatedGraphConv(a, b, edge_dim=2),
        "monet": lambda: pyg.GMMConv(a, b, 2, p["kernels"]),
        "gine": lambda: gine(b, p),
        "gps": lambda: gps(b, p),
        "rgcn": lambda: pyg.RGCNConv(a, b, relations),
        "ncn": lambda: nn.Linear(a, b),
    }[name]()


class Net(nn.Module):
    """The skeleton in plain PyG. Its parameters have the skeleton's names, less the prefixes that wrappers add."""

    def __init__(self, name, features, outputs, p, relations):
        super().__init__()
        self.name, self.p, width = name, p, p["hidden"]
        outputs *= 2 if name == "vgae" else 1
        self.activation = ACTIVATIONS[p["activation"]]()
        if name == "gps":
            self.walk_norm, features = nn.BatchNorm1d(16), features + 16
        self.stem = nn.Sequential(nn.Linear(features, width), self.activation) if p["stem"] else nn.Identity()
        self.is_ogb, self.is_luo = p.get("layout") == "ogb", p.get("layout") == "luo"
        if self.is_ogb and p["stem"]:
            self.stem = self.stem[0]
        if p.get("virtual_node"):
            widths = [width if p["stem"] else features, *[width] * (p["layers"] - 2)]
            updates = [nn.Sequential(*wide_mlp(a, width, p), NORMS[p["norm"]](width), self.activation) for a in widths]
            self.virtual = nn.ModuleDict({"first": nn.Embedding(1, widths[0]), "updates": nn.ModuleList(updates)})
        self.blocks = nn.ModuleList()
        for depth in range(1, p["layers"] + 1):
            inputs, last = width if p["stem"] or depth > 1 else features, depth == p["layers"] and p["head"] == "none"
            layer = stock_layer(name, inputs, outputs if last else width, p, depth, last, relations)
            block = nn.ModuleDict({"conv": layer})
            if not last and name != "gps":
                block["norm"] = NORMS["none" if name == "gin" else p["norm"]](width)
            if not last and p["residual"]:
                block["skip"] = nn.Identity() if inputs == width and not self.is_luo else nn.Linear(inputs, width)
            if not last and p["ffn"]:
                block["ffn"] = nn.Sequential(nn.Linear(width, 2 * width), self.activation, nn.Linear(2 * width, width))
                block["ffn_norm"] = NORMS[p["norm"]](width)
            self.blocks.append(block)
        if p["head"] != "none":
            pools = len(p.get("pooling", "").split("+"))
            self.head = nn.Linear(width * pools * (p["layers"] if p["head"] == "jumping" else 1), outputs)
        if name == "ncn":

            def step(norm=nn.LayerNorm):
                return nn.Sequential(nn.Linear(outputs, outputs), norm(outputs), nn.ReLU())

            self.of_node, self.of_pair = nn.Sequential(step(nn.Identity), step()), step()
            self.of_common = nn.ModuleList([step(nn.Identity), step(), nn.ParameterDict({"beta": torch.ones(1)})])
            self.decoder = nn.Sequential(step(), step(), nn.Linear(outputs, 1))
        elif p.get("decoder") == "mlp":
            self.decoder = nn.Sequential(nn.Linear(outputs, outputs), nn.ReLU(), nn.Linear(outputs, 1))

    def forward(self, data):
        x = first = self.stem(torch.cat([data.x, self.walk_norm(walks(data))], 1) if self.name == "gps" else data.x)
        edges, states = data.edge_index, []
        if self.p.get("virtual_node"):
            virtual = self.virtual.first(torch.zeros_like(data.batch.unique()))
        for depth, block in enumerate(self.blocks, 1):
            if self.p.get("virtual_node"):
                x = x + virtual[with_nodes(data)]
                if depth < len(self.blocks):
                    virtual = self.virtual.updates[depth - 1](pyg.global_add_pool(x, with_nodes(data)) + virtual)
            out = self.convolve(block.conv, x, first, data)
            if "norm" in block:
                activation = nn.Identity() if self.is_ogb and depth == len(self.blocks) else self.activation
                skipped = block.skip(x) if "skip" in block else 0
                out = activation(block.norm(out + skipped)) if self.is_luo else activation(block.norm(out)) + skipped
                out = block.ffn_norm(out + block.ffn(out)) if "ffn" in block else out
            states.append(x := out)
        x = torch.cat(states, 1) if self.p["head"] == "jumping" else x
        if "pooling" in self.p:
            x = torch.cat([POOLS[how](x, data.batch, data.num_graphs) for how in self.p["pooling"].split("+")], 1)
        x = x if self.p["head"] == "none" else self.head(x)
        return pyg.APPNP(self.p["hops"], self.p["alpha"])(x, edges) if self.name == "appnp" else x

    def convolve(self, conv, x, first, data):
        edges = data.edge_index
        if self.name == "gps":
            return conv(x, edges, with_nodes(data), edge_attr=edge_features(data))
        if self.name == "ncn":
            return pyg.APPNP(1, 0)(conv(x), edges)
        if self.name == "rgcn":
            return conv(x, edges, data.edge_type)
        if MODELS[self.name].uses_edge_features or self.p.get("edge_features"):
            return conv(x, edges, edge_features(data))
        return conv(x, *{"mlp": (), "appnp": (), "gcnii": (first, edges)}.get(self.name, (edges,)))

    def score(self, z, pairs, data):
        product = z[pairs[0]] * z[pairs[1]]
        if self.name == "ncn":
            linked, (first, second, scale) = adjacency(data), self.of_common
            common = (linked[pairs[0]] * linked[pairs[1]]) @ (z + self.of_node(z))
            product = self.of_pair(product) + scale.beta * second(first(common))
        return self.decoder(product)[:, 0] if self.p.get("decoder") == "mlp" else product.sum(1)


def with_nodes(data):
    """Number each node's graph among the graphs that have nodes."""
    return data.batch.unique(return_inverse=True)[1]


def adjacency(data):
    return to_dense_adj(data.edge_index, max_num_nodes=len(data.x))[0].to(data.x.dtype)


def walks(data):
    step = F.normalize(adjacency(data), 1)
    return torch.stack([step.matrix_power(length).diagonal() for length in range(1, 17)], 1)


def edge_features(data):
    source, target = data.edge_index
    if data.pos is not None:
        sizes = data.ptr.diff()[data.batch][target, None].to(data.x.dtype)
        return (data.pos[source] - data.pos[target]) * sizes.sqrt() / 2
    scale = (degree(target, len(data.x), data.x.dtype) + 1) ** -0.5
    return torch.stack([scale[target], scale[source]], 1)


def short(name):
    return name.replace("encoder.", "").removeprefix("mlp.")


class Solo:
    """Trains one run of a plan in plain PyG, from the same initial weights."""

    def __init__(self, plan, run, dtype, shift=0.0):
        self.problem, self.run, self.dtype, shape = plan.problem, run, dtype, plan.problem.shape
        p = self.p = run.params | plan.model.locked
        self.net = Net(plan.model.name, shape.features, p.get("embedding", shape.outputs), p, shape.relations).to(dtype)
        initial = next(plan.model.initial(shape, [(run.params, run.seed)])).state_dict()
        self.net.load_state_dict({short(k): v for k, v in initial.items() if not k.endswith(".rate")})
        for weight in self.net.parameters():
            weight.data += shift
        groups = [{"params": [w], "weight_decay": self.decay(name)} for name, w in self.net.named_parameters()]
        self.adam = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[p["optimizer"]](groups, p["lr"])
        schedulers = torch.optim.lr_scheduler
        self.schedule = {
            "constant": lambda: schedulers.LambdaLR(self.adam, lambda _: 1),
            "step": lambda: schedulers.StepLR(self.adam, p["lr_step"], p["lr_decay"]),
            "exponential": lambda: schedulers.ExponentialLR(self.adam, p["lr_decay"]),
            "cosine": lambda: schedulers.CosineAnnealingLR(self.adam, plan.stopping.epochs),
            "plateau": lambda: schedulers.ReduceLROnPlateau(self.adam, factor=p["lr_decay"], patience=p["lr_patience"]),
        }[p["schedule"]]()

    def step(self, loss, epoch):
        """The warm-up scales whatever rate the schedule has reached, for this step alone."""
        loss.backward()
        if self.p["clip"]:
            nn.utils.clip_grad_norm_(self.net.parameters(), self.p["clip"])
        rate = self.adam.param_groups[0]["lr"]
        self.set_rate(rate * min(1, (epoch + 1) / (self.p["warmup"] + 1)))
        self.adam.step()
        self.set_rate(rate)
        self.adam.zero_grad()

    def set_rate(self, rate):
        for group in self.adam.param_groups:
            group["lr"] = rate

    def end_epoch(self):
        self.schedule.step(*[self.val_loss()] if self.p["schedule"] == "plateau" else [])

    @torch.no_grad()
    def val_loss(self):
        val = self.run.split.val
        self.net.eval()
        out = self.outputs(val.items)
        self.net.train()
        if self.problem.task == "link":  # The toy problems have as many links as non-links.
            return F.binary_cross_entropy_with_logits(out, torch.tensor(val.labels, dtype=self.dtype))
        return self.loss(out, val.labels)

    def decay(self, name):
        if "conv_decay" in self.p and ".conv." in name:
            return self.p["conv_decay"]
        first = name.startswith("stem" if self.p["stem"] else "blocks.0")
        return self.p["weight_decay"] * (first or self.p["decay_on"] == "all")

    def data(self, ids=None, hidden=None):
        graphs, train = self.problem.graphs, self.run.split.train.items
        x = torch.tensor(graphs.x, dtype=self.dtype)
        if self.problem.task == "link":
            kept, weights = np.ones(len(train), bool) if hidden is None else ~hidden, self.run.split.train.weights
            times = np.tile(kept if weights is None else kept * weights.astype(int), 2)
            edges, types = np.vstack([train, train[:, ::-1]]).T, self.run.split.train.edge_arrays.get("edge_type")
        else:
            edges, types = graphs.edges, graphs.edge_type
            times = np.ones(edges.shape[1], int) if graphs.edge_weight is None else graphs.edge_weight.astype(int)

        def graph(nodes, span, **more):
            """Stock layers get an edge of weight n as n parallel edges."""
            edge_index = edges[:, span].repeat(times[span], 1)
            if types is not None:
                more["edge_type"] = torch.tensor(types[span].repeat(times[span]))
            elif graphs.node_type is not None:  # The toy problems have two types of node.
                more["edge_type"] = torch.tensor([2, 1] @ graphs.node_type[nodes][edge_index])
            return Data(x[nodes], torch.tensor(edge_index).long(), **more)

        if self.problem.task != "graph":
            return graph(slice(None), slice(None))
        nodes, spans = ([slice(*ptr[g : g + 2]) for g in range(30)] for ptr in (graphs.node_ptr, graphs.edge_ptr))
        seen = torch.cat([x[nodes[g]] for g in train]).double()[:, :3]
        x[:, :3] = (x[:, :3] - seen.mean(0)) / seen.std(0, correction=0)
        pos = torch.tensor(graphs.pos, dtype=self.dtype)
        return Batch.from_data_list([graph(nodes[g], spans[g], pos=pos[nodes[g]]) for g in ids])

    def outputs(self, items):
        if self.problem.task == "graph":
            return self.net(self.data(items))
        out = self.net(data := self.data())
        if self.problem.task == "node":
            return out[items]
        return self.net.score(out[:, : self.p["embedding"]], torch.tensor(items).T, data)

    def label_loss(self, places):
        train = self.run.split.train
        out, balanced = self.outputs(train.items[places]), self.p["class_weight"] == "balanced"
        return out, self.loss(out, train.labels[places], self.p["label_smoothing"], balanced)

    def loss(self, out, labels, smoothing=0.0, balanced=False):
        train, kind = self.run.split.train.labels, self.problem.target.kind
        if kind == "classes":
            weights = compute_class_weight("balanced" if balanced else None, classes=np.unique(train), y=train)
            weights = torch.tensor(weights, dtype=self.dtype)
            return F.cross_entropy(out, torch.tensor(labels), weights, label_smoothing=smoothing)
        if kind == "labels":
            y, weights = torch.tensor(labels, dtype=self.dtype), torch.tensor((train == 0).sum(0) / (train == 1).sum(0))
            soft, weights = y.nan_to_num() * (1 - smoothing) + smoothing / 2, weights if balanced else None
            return F.binary_cross_entropy_with_logits(out, soft, reduction="none", pos_weight=weights)[
                ~y.isnan()
            ].mean()
        scaled = torch.tensor((labels - train.mean(dtype=float)) / train.std(dtype=float), dtype=self.dtype)
        return (F.l1_loss if self.problem.metric == "mae" else F.mse_loss)(out[:, 0], scaled)

    def link_loss(self, negatives, hidden, noise):
        links, data = self.run.split.train.items, self.data(hidden=hidden)
        z, extra = self.net(data), 0
        if self.net.name == "vgae":
            mean, log_std = z.chunk(2, 1)
            z, extra = mean + noise * log_std.exp(), pyg.VGAE(nn.Identity()).kl_loss(mean, log_std) / len(z)
        targets = links if hidden is None else links[hidden]
        if self.p["self_links"]:  # The targets are then all of A + I.
            targets = np.vstack([targets, targets[:, ::-1], np.arange(len(z)).repeat(2).reshape(-1, 2)])
        known = {frozenset(link) for link in links.tolist()}
        unlinked = torch.tensor([u != v and frozenset((u, v)) not in known for u, v in negatives.T.tolist()])
        true, false = self.net.score(z, torch.tensor(targets).T, data), self.net.score(z, negatives, data)
        if self.p.get("all_pairs"):
            return false, F.binary_cross_entropy_with_logits(z @ z.T, adjacency(self.data()))
        return false, (-F.logsigmoid(true).mean() - F.logsigmoid(-false[unlinked]).mean()) / 2 + extra

    def flat(self, names, part="data"):
        parameters = dict(self.net.named_parameters())
        return torch.cat([getattr(parameters[short(name)], part).flatten() for name in names])
