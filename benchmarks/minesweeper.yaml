version: 1
description: Mines on a grid, Platonov et al.'s ten splits
task: node
data: {source: heterophilous, name: minesweeper}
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
  mlp: {mean: 0.5089, std: 0.0139, source: "Platonov et al. 2023 (ResNet)"}
  gcn: {mean: 0.8975, std: 0.0052, source: "Platonov et al. 2023"}
  sage: {mean: 0.9351, std: 0.0057, source: "Platonov et al. 2023"}
  gat: {mean: 0.9201, std: 0.0068, source: "Platonov et al. 2023"}
