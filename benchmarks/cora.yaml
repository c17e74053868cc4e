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
recipes:
  gcn: {hidden: 16, dropout: 0.5, lr: 0.01, weight_decay: 0.0005, decay_on: first}
  gat: &gat {hidden: 64, heads: 8, dropout: 0.6, attention_dropout: 0.6, lr: 0.005, weight_decay: 0.0005, epochs: 1000}
  gatv2: *gat
  sgc: {hops: 2, lr: 0.2, weight_decay: 0.000013027, epochs: 100, monitor: last}  # This L2 weight is in Tiiiger/SGC.
  appnp: {hidden: 64, hops: 10, alpha: 0.1, dropout: 0.5, lr: 0.01, weight_decay: 0.0005}
  gcnii: {layers: 64, hidden: 64, theta: 0.5, dropout: 0.6, alpha: 0.1, lr: 0.01, conv_decay: 0.01, weight_decay: 0.0005,
    epochs: 1500, monitor: loss}
  grand: {hidden: 32, hops: 8, samples: 4, consistency: 1.0, temperature: 0.5, drop_node: 0.5, input_dropout: 0.5,
    dropout: 0.5, negative_init: true, lr: 0.01, weight_decay: 0.0005, epochs: 5000, patience: 200, monitor: loss}
published:
  gcn: {mean: 0.815, source: "Kipf and Welling 2017"}
  gat: {mean: 0.83, source: "Velickovic et al. 2018"}
  sgc: {mean: 0.81, source: "Wu et al. 2019"}
  appnp: {mean: 0.837, source: "DGL's run, dmlc/dgl examples"}
  gcnii: {mean: 0.855, source: "Chen et al. 2020"}
  grand: {mean: 0.854, source: "Feng et al. 2020"}
