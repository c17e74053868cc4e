#!/bin/bash
# Shows how readings.tar.xz was made. It holds results of commit 352dfb0 on files that are read or split otherwise
# today, so never write it with a later gnnbench.
#
# Usage: write_readings.sh BIN, where BIN is the bin folder of an environment that has 352dfb0 installed.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
export PATH="$1:$PATH" GNNBENCH_COMMIT=352dfb0 PYTHONDONTWRITEBYTECODE=1
mkdir /srv/readings
cd /srv/readings

python - <<'PY'
import numpy as np
import pandas as pd

random = np.random.default_rng(0)
node = np.arange(60)
a, b = random.integers(60, size=(2, 200))
pd.DataFrame({"reader": a, "book": b % 20, "rating": a % 5}).to_csv("loans.csv", index=False)
pd.DataFrame({"source": a, "target": b + 100}).to_csv("apart.csv", index=False)
pd.DataFrame({"source": a, "target": b, "weight": random.integers(4, size=200)}).to_csv("edges.csv", index=False)
pd.DataFrame({"a": a, "relation": "binds", "b": b}).to_csv("proteins.sif", sep="\t", header=False, index=False)
nodes = {
    "id": node,
    "label": np.array(["fraud", "fine", "unknown"])[node % 3],
    "leak": node % 3,
    "colour": np.array(["red", "Red", "blue", "blue"])[node % 4],
    "time": np.where(node % 9, 1.7e9 + node % 7 * 1000, np.nan),
    "vector": [f"[{n % 2}, {n % 5}]" for n in node],
    "constant": 5,
    "price": random.random(60).round(3),
}
pd.DataFrame(nodes).to_csv("nodes.csv", index=False)
rows = [(graph, end, end + 1, graph % 2) for graph in range(40) for end in range(2 + graph % 8)]
pd.DataFrame(rows, columns=["graph", "source", "target", "label"]).to_csv("twins.csv", index=False)
x = random.integers(9, size=(60, 3))
np.savez("codes.npz", edges=np.c_[a, b], node_features=x, node_labels=node % 3 - 1, pe=x / 2)
PY

gnnbench new loans.yaml --edges loans.csv
gnnbench new apart.yaml --edges apart.csv
gnnbench new proteins.yaml --edges proteins.sif --no-header
gnnbench new fraud.yaml --edges edges.csv --nodes nodes.csv --folds 2
gnnbench new price.yaml --edges edges.csv --nodes nodes.csv --label price --folds 2
gnnbench new twins.yaml --edges twins.csv --graph graph --folds 2
gnnbench new codes.yaml --npz codes.npz --folds 2
sed 's/kind: cv/kind: holdout/; /folds:/d' twins.yaml > held.yaml
gnnbench run ./*.yaml --models mlp --trials 0 --seeds 1 --folds 1 --epochs 2 --workers 1 --device cpu --no-mlflow --out out

tar --create --xz --owner=0 --group=0 --numeric-owner --sort=name --file "$here/readings.tar.xz" -- *.* out/ledger.db
rm -r /srv/readings
