version: 1
description: Cora citations, Planetoid's public split
task: node
data: {source: planetoid, name: Cora}
features: {scaling: rows}
protocol: {kind: given}
metric: accuracy
epochs: 200
patience: 100
monitor: metric
published:
  gcn: {mean: 0.815, source: "Kipf and Welling 2017"}
  gat: {mean: 0.83, source: "Velickovic et al. 2018"}
  sgc: {mean: 0.81, source: "Wu et al. 2019"}
  appnp: {mean: 0.837, source: "DGL's run, dmlc/dgl examples"}
  gcnii: {mean: 0.855, source: "Chen et al. 2020"}
