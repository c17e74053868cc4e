version: 1
description: Products that are bought together, Luo et al.'s split
task: node
data: {source: amazon-photo}
features: {scaling: rows}
protocol: {kind: given}
metric: accuracy
epochs: 1000
patience: 200
monitor: metric
recipes:  # after Luo et al. 2024
  gcn: {layers: 6, hidden: 256, norm: layer, residual: true, layout: luo, head: linear, drop_input: false, dropout: 0.5, lr: 0.001,
    weight_decay: 0.00005, epochs: 1000, patience: 0}
  sage: {layers: 6, hidden: 64, norm: layer, residual: false, head: linear, drop_input: false, dropout: 0.2, lr: 0.001,
    weight_decay: 0.00005, epochs: 1000, patience: 0}
  gat: {layers: 3, hidden: 64, norm: layer, residual: true, layout: luo, head: linear, drop_input: false, dropout: 0.5, heads: 1,
    activation: relu, attention_dropout: 0, lr: 0.001, weight_decay: 0.00005, epochs: 1000, patience: 0}
published:
  gcn: {mean: 0.961, std: 0.0046, source: "Luo et al. 2024"}
  sage: {mean: 0.9678, std: 0.0023, source: "Luo et al. 2024"}
  gat: {mean: 0.966, std: 0.0033, source: "Luo et al. 2024"}
