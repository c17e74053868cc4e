"""How time and memory grow on inputs that nothing was tuned to: python -m benchmarks.speed.scaling [--extended]"""

import tempfile
from itertools import product
from typing import Any

import pandas as pd
import torch
import typer
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import ToUndirected

import gnnbench
from benchmarks.speed.memory import peak_memory

PUBMED_NODES, PUBMED_LINKS, PUBMED_FEATURES = 19_717, 44_324, 500
EXTENDED = [
    *(("minesweeper", "gcn"), ("tolokers", "gcn"), ("tolokers", "cs"), ("tolokers", "gbt")),
    *(("chameleon-filtered", "grand"), ("amazon-photo", "sage"), ("imdb-movies", "rgcn"), ("cora-link", "ncn")),
    *(("ogbg-molbace", "gps"), ("ogbg-molesol", "gcn"), ("tox21", "gine"), ("hiv", "gine"), ("hiv", "gbt")),
]


def graph_with_hubs(nodes: int, links: int, features: int) -> Data:
    """A quarter of the links end at one of ten nodes."""
    edges = torch.randint(nodes, (2, links))
    edges[1, : links // 4] %= 10
    return Data(torch.rand(nodes, features), edges)


def dense(times: int) -> Any:
    data = graph_with_hubs(PUBMED_NODES * times, PUBMED_LINKS * times, PUBMED_FEATURES)
    data.y = data.x[:, :3].argmax(1)
    return gnnbench.from_pyg(data, name=f"dense, hubs, {times} × PubMed", directed=False)


def graph_set(largest: int) -> Any:
    graphs = [graph_with_hubs(nodes, 2 * nodes, 16) for nodes in [30 * largest] + [30] * 599]
    for number, graph in enumerate(graphs):
        graph.y = torch.tensor([number % 2])
    return gnnbench.from_pyg(graphs, name=f"600 graphs, largest × {largest}", directed=False)


def typed_graph() -> Any:
    data = HeteroData()
    data["user"].x, data["item"].x = torch.rand(100_000, 16), torch.rand(20_000, 32)
    data["user"].y = data["user"].x[:, :3].argmax(1)
    for verb in ("views", "buys"):
        data["user", verb, "item"].edge_index = torch.stack([torch.randint(n, (500_000,)) for n in (100_000, 20_000)])
    return gnnbench.from_pyg(ToUndirected()(data), name="HeteroData, 2 million edges")


def cases(extended: bool) -> list[tuple[Any, str]]:
    if extended:
        return [*EXTENDED, (typed_graph(), "rgcn")]
    inputs = ("cora", "pubmed", dense(1), dense(10), "enzymes", "proteins", graph_set(1), graph_set(100))
    return list(product(inputs, ("gcn", "gat")))


def main(
    device: str = "cuda" if torch.cuda.is_available() else "cpu", pack: int = 1, epochs: int = 5, extended: bool = False
) -> None:
    torch.manual_seed(0)
    rows = []
    for benchmark, model in cases(extended):
        settings = {"models": model, "trials": 0, "folds": 1, "seeds": pack, "pack": pack, "epochs": epochs}
        settings |= {"set": {} if model == "gbt" else {"hidden": 64}, "device": device, "workers": 1}
        with tempfile.TemporaryDirectory() as out, peak_memory(device) as peak:
            planned = gnnbench.plan(benchmark, out=out, **settings)["seconds"].sum()
            (row,) = gnnbench.run(benchmark, out=out, mlflow=False, **settings).leaderboard().itertuples()
        rows.append((row.benchmark, model, 1e3 * row.seconds_per_epoch, row.seconds / pack, planned / pack, peak()))
    columns = ["input", "model", "ms/epoch alone", "seconds a run, with set-up", "planned", "GB"]
    print(pd.DataFrame(rows, columns=columns).round(2).to_string(index=False))


if __name__ == "__main__":
    typer.run(main)
