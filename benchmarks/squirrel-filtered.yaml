version: 1
description: Wikipedia pages on squirrels, without duplicates, ten splits
task: node
data: {source: heterophilous, name: squirrel-filtered}
protocol: {kind: given}
metric: accuracy
epochs: 500
patience: 100
monitor: metric
recipes:  # after Luo et al. 2024
  gcn: {layers: 4, hidden: 256, norm: batch, residual: true, layout: luo, head: linear, drop_input: false, dropout: 0.7, lr: 0.01,
    weight_decay: 0.0005, epochs: 500, patience: 0}
  sage: {layers: 3, hidden: 256, norm: batch, residual: false, head: linear, drop_input: false, dropout: 0.7, lr: 0.01,
    weight_decay: 0.0005, epochs: 500, patience: 0}
  gat: {layers: 7, hidden: 512, norm: batch, residual: true, layout: luo, head: linear, drop_input: false, dropout: 0.5, heads: 1,
    activation: relu, attention_dropout: 0, lr: 0.005, weight_decay: 0.0005, epochs: 500, patience: 0}
published:
  gcn: {mean: 0.4501, std: 0.0163, source: "Luo et al. 2024"}
  sage: {mean: 0.4078, std: 0.0147, source: "Luo et al. 2024"}
  gat: {mean: 0.4173, std: 0.0207, source: "Luo et al. 2024"}
