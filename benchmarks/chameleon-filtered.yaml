version: 1
description: Wikipedia pages on chameleons, without duplicates, ten splits
task: node
data: {source: heterophilous, name: chameleon-filtered}
protocol: {kind: given}
metric: accuracy
epochs: 200
patience: 100
monitor: metric
recipes:  # after Luo et al. 2024
  gcn: {layers: 5, hidden: 512, norm: none, residual: false, head: linear, drop_input: false, dropout: 0.2, lr: 0.005,
    weight_decay: 0.001, epochs: 200, patience: 0}
  sage: {layers: 4, hidden: 256, norm: batch, residual: false, head: linear, drop_input: false, dropout: 0.7, lr: 0.01,
    weight_decay: 0.001, epochs: 200, patience: 0}
  gat: {layers: 2, hidden: 256, norm: batch, residual: true, layout: luo, head: linear, drop_input: false, dropout: 0.7, heads: 1,
    activation: relu, attention_dropout: 0, lr: 0.01, weight_decay: 0.001, epochs: 200, patience: 0}
published:
  gcn: {mean: 0.4629, std: 0.034, source: "Luo et al. 2024"}
  sage: {mean: 0.4481, std: 0.0474, source: "Luo et al. 2024"}
  gat: {mean: 0.4413, std: 0.0417, source: "Luo et al. 2024"}
