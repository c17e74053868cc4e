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
recipes:
  gcn: {hidden: 16, dropout: 0.5, lr: 0.01, weight_decay: 0.0005, decay_on: first}
  gat: &gat {hidden: 64, heads: 8, dropout: 0.6, attention_dropout: 0.6, lr: 0.005, weight_decay: 0.0005, epochs: 1000}
  gatv2: *gat
  sgc: {hops: 2, lr: 0.2, weight_decay: 0.0001, epochs: 100}  # The L2 weight was tuned on validation data, as in the paper.
  appnp: {hidden: 64, hops: 10, alpha: 0.1, dropout: 0.5, lr: 0.01, weight_decay: 0.0005}
  gcnii: {layers: 32, hidden: 256, theta: 0.6, dropout: 0.7, alpha: 0.1, lr: 0.01, conv_decay: 0.01, weight_decay: 0.0005,
    epochs: 1500, monitor: loss}
  grand: {hidden: 32, hops: 2, samples: 2, consistency: 0.7, temperature: 0.3, drop_node: 0.5, input_dropout: 0.0,
    dropout: 0.2, negative_init: true, lr: 0.01, weight_decay: 0.0005, epochs: 5000, patience: 200, monitor: loss}
published:
  gcn: {mean: 0.703, source: "Kipf and Welling 2017"}
  gat: {mean: 0.725, source: "Velickovic et al. 2018"}
  sgc: {mean: 0.719, source: "Wu et al. 2019"}
  appnp: {mean: 0.715, source: "DGL's run, dmlc/dgl examples"}
  gcnii: {mean: 0.734, source: "Chen et al. 2020"}
  grand: {mean: 0.754, source: "Feng et al. 2020"}
