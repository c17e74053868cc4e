version: 1
description: Crowd workers, banned or not, Platonov et al.'s ten splits
task: node
data: {source: heterophilous, name: tolokers}
protocol: {kind: given}
metric: roc_auc
epochs: 1000
patience: 200
monitor: metric
recipes:  # after Platonov et al. 2023, at the default depth of their code
  gcn: &platonov {layers: 5, hidden: 512, stem: true, activation: gelu, norm: layer, residual: true, head: linear,
    drop_input: false, dropout: 0.2, lr: 0.00003, weight_decay: 0, patience: 0}
  mlp: *platonov
  sage: *platonov
  gat: {layers: 5, hidden: 512, stem: true, activation: gelu, norm: layer, residual: true, head: linear,
    drop_input: false, dropout: 0.2, lr: 0.00003, weight_decay: 0, patience: 0, heads: 8, attention_dropout: 0}
published:
  mlp: {mean: 0.7295, std: 0.0106, source: "Platonov et al. 2023 (ResNet)"}
  gcn: {mean: 0.8364, std: 0.0067, source: "Platonov et al. 2023"}
  sage: {mean: 0.8243, std: 0.0044, source: "Platonov et al. 2023"}
  gat: {mean: 0.837, std: 0.0047, source: "Platonov et al. 2023"}
