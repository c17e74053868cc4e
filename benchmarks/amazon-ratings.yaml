version: 1
description: Ratings of products, Platonov et al.'s ten splits
task: node
data: {source: heterophilous, name: amazon-ratings}
protocol: {kind: given}
metric: accuracy
epochs: 1000
patience: 200
monitor: metric
recipes:  # after Luo et al. 2024
  gcn: {layers: 4, hidden: 512, norm: batch, residual: true, layout: luo, head: linear, drop_input: false, dropout: 0.5, lr: 0.001,
    weight_decay: 0, epochs: 2500, patience: 0}
  sage: {layers: 9, hidden: 512, norm: batch, residual: false, head: linear, drop_input: false, dropout: 0.5, lr: 0.001,
    weight_decay: 0, epochs: 2500, patience: 0}
  gat: {layers: 4, hidden: 512, norm: batch, residual: true, layout: luo, head: linear, drop_input: false, dropout: 0.5, heads: 1,
    activation: relu, attention_dropout: 0, lr: 0.001, weight_decay: 0, epochs: 2500, patience: 0}
published:
  mlp: {mean: 0.459, std: 0.0052, source: "Platonov et al. 2023 (ResNet)"}
  gcn: {mean: 0.487, std: 0.0063, source: "Platonov et al. 2023"}
  sage: {mean: 0.5363, std: 0.0039, source: "Platonov et al. 2023"}
  gat: {mean: 0.4909, std: 0.0063, source: "Platonov et al. 2023"}
