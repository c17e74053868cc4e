version: 1
description: Users of a question site, active or not, Platonov et al.'s ten splits
task: node
data: {source: heterophilous, name: questions}
protocol: {kind: given}
metric: roc_auc
epochs: 1000
patience: 200
monitor: metric
recipes:  # after Luo et al. 2024
  gcn: {layers: 10, hidden: 512, stem: true, norm: none, residual: true, layout: luo, head: linear, drop_input: false, dropout: 0.3,
    lr: 0.00003, weight_decay: 0, epochs: 1500, patience: 0}
  sage: {layers: 6, hidden: 512, stem: true, norm: layer, residual: false, head: linear, drop_input: false,
    dropout: 0.2, lr: 0.00003, weight_decay: 0, epochs: 1500, patience: 0}
  gat: {layers: 3, hidden: 512, stem: true, norm: layer, residual: true, layout: luo, head: linear, drop_input: false, dropout: 0.2,
    heads: 1, activation: relu, attention_dropout: 0, lr: 0.00003, weight_decay: 0, epochs: 1500, patience: 0}
published:
  mlp: {mean: 0.7034, std: 0.0076, source: "Platonov et al. 2023 (ResNet)"}
  gcn: {mean: 0.7609, std: 0.0127, source: "Platonov et al. 2023"}
  sage: {mean: 0.7644, std: 0.0062, source: "Platonov et al. 2023"}
  gat: {mean: 0.7743, std: 0.012, source: "Platonov et al. 2023"}
