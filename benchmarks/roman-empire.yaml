version: 1
description: Syntactic roles of an article's words, Platonov et al.'s ten splits
task: node
data: {source: heterophilous, name: roman-empire}
protocol: {kind: given}
metric: accuracy
epochs: 1000
patience: 200
monitor: metric
recipes:  # after Luo et al. 2024
  gcn: {layers: 9, hidden: 512, stem: true, norm: batch, residual: true, layout: luo, head: linear, drop_input: false, dropout: 0.5,
    lr: 0.001, weight_decay: 0, epochs: 2500, patience: 0}
  sage: {layers: 9, hidden: 256, stem: true, norm: batch, residual: false, head: linear, drop_input: false,
    dropout: 0.3, lr: 0.001, weight_decay: 0, epochs: 2500, patience: 0}
  gat: {layers: 10, hidden: 512, stem: true, norm: batch, residual: true, layout: luo, head: linear, drop_input: false, dropout: 0.3,
    heads: 1, activation: relu, attention_dropout: 0, lr: 0.001, weight_decay: 0, epochs: 2500, patience: 0}
published:
  mlp: {mean: 0.6588, std: 0.0038, source: "Platonov et al. 2023 (ResNet)"}
  gcn: {mean: 0.7369, std: 0.0074, source: "Platonov et al. 2023"}
  sage: {mean: 0.8574, std: 0.0067, source: "Platonov et al. 2023"}
  gat: {mean: 0.8087, std: 0.003, source: "Platonov et al. 2023"}
