"""APPNP (Gasteiger et al. 2019) propagates an MLP's output Z0 by repeating Z = (1 − α) Â Z + α Z0 `hops` times.

Â is GCN's normalised adjacency matrix, and Z is [nodes, outputs].
"""

from torch import Tensor, nn
from torch_geometric.nn import APPNP

from gnnbench.models.base import Hyper
from gnnbench.models.mlp import Mlp
from gnnbench.ops.graph import Edges, Graph
from gnnbench.spec.hyperparameters import number
from gnnbench.tasks.problem import Shape

_SHAPES = ((64, 10, 0.1), (64, 10, 0.05), (64, 10, 0.2), (64, 4, 0.5), (128, 10, 0.1), (128, 4, 0.2))


class Propagation(APPNP):
    def propagate(self, edges: Edges, x: Tensor, edge_weight: None) -> Tensor:
        return edges.spread(x)


class Network(nn.Module):
    def __init__(self, mlp: nn.Module, hops: int, alpha: float) -> None:
        super().__init__()
        self.mlp, self.propagation = mlp, Propagation(hops, alpha, normalize=False)

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        return self.propagation(self.mlp(x, graph), graph.normalized)


class Appnp(Mlp):
    locked = {}
    declared = {"hops": number(10, ge=1, le=1000), "alpha": number(0.1, gt=0, lt=1)}
    searched = tuple({"hidden": hidden, "hops": hops, "alpha": alpha} for hidden, hops, alpha in _SHAPES)

    def encoder(self, shape: Shape, outputs: int, params: Hyper) -> nn.Module:
        return Network(super().encoder(shape, outputs, params), params["hops"], params["alpha"])
