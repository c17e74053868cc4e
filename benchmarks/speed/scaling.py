"""How time and memory grow on inputs that nothing was tuned to: python -m benchmarks.speed.scaling [--pack N]"""

import tempfile
from typing import Any

import pandas as pd
import torch
import typer
from torch_geometric.data import Data

import gnnbench
from benchmarks.speed.memory import peak_memory

PUBMED_NODES, PUBMED_LINKS, PUBMED_FEATURES = 19_717, 44_324, 500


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


def main(device: str = "cuda" if torch.cuda.is_available() else "cpu", pack: int = 1, epochs: int = 5) -> None:
    torch.manual_seed(0)
    rows = []
    for benchmark in ("cora", "pubmed", dense(1), dense(10), "enzymes", "proteins", graph_set(1), graph_set(100)):
        for model in ("gcn", "gat"):
            with tempfile.TemporaryDirectory() as out, peak_memory(device) as peak:
                results = gnnbench.run(
                    benchmark, models=model, trials=0, folds=1, seeds=pack, pack=pack, epochs=epochs,
                    set={"hidden": 64}, device=device, out=out, mlflow=False, workers=1,
                )  # fmt: skip
            (row,) = results.leaderboard().itertuples()
            rows.append((row.benchmark, model, 1e3 * row.seconds_per_epoch, 1e3 * row.seconds / pack / epochs, peak()))
    columns = ["input", "model", "ms/epoch alone", "ms/epoch of a packed run, with set-up", "GB"]
    print(pd.DataFrame(rows, columns=columns).round(2).to_string(index=False))


if __name__ == "__main__":
    typer.run(main)
