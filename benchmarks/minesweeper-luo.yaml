version: 1
description: Mines on a grid, the three splits that Luo et al. use
task: node
data: {source: heterophilous, name: minesweeper, splits: 3}
protocol: {kind: given}
metric: roc_auc
epochs: 1000
patience: 200
monitor: metric
recipes:  # after Luo et al. 2024
  gcn: {layers: 12, hidden: 64, norm: batch, residual: true, layout: luo, head: linear, drop_input: false, dropout: 0.2, lr: 0.01,
    weight_decay: 0, epochs: 2000, patience: 0}
  sage: {layers: 15, hidden: 64, norm: batch, residual: false, head: linear, drop_input: false, dropout: 0.2, lr: 0.01,
    weight_decay: 0, epochs: 2000, patience: 0}
  gat: {layers: 15, hidden: 64, norm: batch, residual: true, layout: luo, head: linear, drop_input: false, dropout: 0.2, heads: 1,
    activation: relu, attention_dropout: 0, lr: 0.01, weight_decay: 0, epochs: 2000, patience: 0}
published:
  gcn: {mean: 0.9786, std: 0.0024, source: "Luo et al. 2024"}
  sage: {mean: 0.9777, std: 0.0062, source: "Luo et al. 2024"}
  gat: {mean: 0.9773, std: 0.0073, source: "Luo et al. 2024"}
