version: 1
description: Crowd workers, banned or not, Platonov et al.'s ten splits
task: node
data: {source: heterophilous, name: tolokers}
protocol: {kind: given}
metric: roc_auc
epochs: 1000
patience: 200
monitor: metric
# Platonov et al. do not give the depth that they chose, and the skeleton cannot express their blocks.
published:
  mlp: {mean: 0.7295, std: 0.0106, source: "Platonov et al. 2023 (ResNet)"}
  gcn: {mean: 0.8364, std: 0.0067, source: "Platonov et al. 2023"}
  sage: {mean: 0.8243, std: 0.0044, source: "Platonov et al. 2023"}
  gat: {mean: 0.837, std: 0.0047, source: "Platonov et al. 2023"}
