#!/bin/bash
# Shows how the two archives beside this file were made. They record what commit 352dfb0 wrote, so never write them
# with a later gnnbench. They are archives so that no formatter or search-and-replace can change them.
#
# Usage: write_fixtures.sh BIN, where BIN is the bin folder of an environment that has 352dfb0 installed.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
export PATH="$1:$PATH" GNNBENCH_COMMIT=352dfb0 PYTHONDONTWRITEBYTECODE=1

git -C "$here/../.." archive 352dfb0 README.md 'docs/*.md' | xz -9 > "$here/manual.tar.xz"

# A ledger records absolute paths, so the study is written in a folder whose name says nothing about its machine.
mkdir /srv/study
cd /srv/study

cat > my.py <<'PY'
import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import GCNConv, MessagePassing

from widths import HIDDEN


class MixConv(MessagePassing):
    search_space = {"mix": [0.25, 0.5, 0.75]}

    def __init__(self, in_channels, out_channels, mix=0.5):
        super().__init__(aggr="mean")
        self.linear, self.mix = nn.Linear(in_channels, out_channels), mix

    def forward(self, x, edge_index):
        x = self.linear(x)
        return (1 - self.mix) * x + self.mix * self.propagate(edge_index, x=x)


class Net(nn.Module):
    def __init__(self, in_channels, out_channels, dropout=0.5):
        super().__init__()
        self.first, self.second, self.dropout = GCNConv(in_channels, HIDDEN), GCNConv(HIDDEN, out_channels), dropout

    def forward(self, x, edge_index):
        x = F.dropout(self.first(x, edge_index).relu(), self.dropout, self.training)
        return self.second(x, edge_index)
PY
echo "HIDDEN = 8" > widths.py

python - <<'PY'
import numpy as np
import pandas as pd

random = np.random.default_rng(0)
node = np.arange(60)
features = (random.normal(size=(60, 3)) + np.eye(3)[node % 3]).round(3)
papers = pd.DataFrame(features, columns=list("abc")).assign(id=[f"p{n}" for n in node], topic=[f"t{n % 3}" for n in node])
papers.to_csv("papers.csv", index=False)
citing = random.integers(60, size=200)
cited = (citing + 3 * random.integers(1, 6, size=200)) % 60
pd.DataFrame({"source": [f"p{n}" for n in citing], "target": [f"p{n}" for n in cited]}).to_csv("cites.csv", index=False)

# Rings and paths of 4 to 8 nodes.
rows = [
    (f"g{graph}", node, (node + 1) % size, "ring" if graph % 2 else "path")
    for graph, size in enumerate(random.integers(4, 9, size=40))
    for node in range(size - 1 + graph % 2)
]
pd.DataFrame(rows, columns=["graph", "source", "target", "shape"]).to_csv("shapes.csv", index=False)
PY

gnnbench new papers.yaml --edges cites.csv --nodes papers.csv --id id --label topic --folds 2
gnnbench new cites.yaml --edges cites.csv --nodes papers.csv --id id --task link --ignore topic
gnnbench new shapes.yaml --edges shapes.csv --graph graph --label shape --folds 2

cat > suite.yaml <<'YAML'
trials: 3
seeds: 2
folds: 2
epochs: 5
benchmarks:
  - {benchmark: papers.yaml, models: [gcn, labelprop, ./my.py:Net]}
  - {benchmark: shapes.yaml, models: [gin, ./my.py:MixConv], trials: 0}
  - {benchmark: cites.yaml, models: [sage, cn], trials: 0}
  - {benchmark: digits-node, models: [sgc], trials: 0, seeds: 1, folds: 1}
YAML
gnnbench run suite.yaml --pack 2 --workers 1 --device cpu --out out
gnnbench report out --export export
gnnbench report out --runs -o runs.csv

tar --create --xz --owner=0 --group=0 --numeric-owner --sort=name --file "$here/study.tar.xz" -- *
rm -r /srv/study
