version: 1
description: CiteSeer citations, Planetoid's public split
task: node
data: {source: planetoid, name: CiteSeer}
features: {scaling: rows}
protocol: {kind: given}
metric: accuracy
epochs: 200
patience: 100
monitor: metric
published:
  gcn: {mean: 0.703, source: "Kipf and Welling 2017"}
  gat: {mean: 0.725, source: "Velickovic et al. 2018"}
  sgc: {mean: 0.719, source: "Wu et al. 2019"}
  appnp: {mean: 0.715, source: "DGL's run, dmlc/dgl examples"}
  gcnii: {mean: 0.734, source: "Chen et al. 2020"}
