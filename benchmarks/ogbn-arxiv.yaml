version: 1
description: Subjects of arXiv papers, OGB's split by year
task: node
data: {source: ogb, name: ogbn-arxiv}
protocol: {kind: given}
metric: accuracy
epochs: 500
patience: 100
monitor: metric
recipes:  # after OGB's examples
  gcn: &ogb {layers: 3, hidden: 256, norm: batch, drop_input: false, dropout: 0.5, lr: 0.01, weight_decay: 0,
    patience: 0}
  sage: *ogb
published:
  gcn: {mean: 0.7174, std: 0.0029, source: "Hu et al. 2020"}
  sage: {mean: 0.7149, std: 0.0027, source: "Hu et al. 2020"}
