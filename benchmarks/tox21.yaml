version: 1
description: Molecules with twelve toxicity labels that have gaps, on a scaffold split
task: graph
data: {source: moleculenet, name: tox21}
protocol: {kind: scaffold}
metric: roc_auc
epochs: 100
patience: 50
monitor: metric
