version: 1
description: Enzyme structures in six classes, on Errica et al.'s folds
task: graph
data: {source: tu, name: ENZYMES}
features: {scaling: standard}
protocol: {kind: errica}
metric: accuracy
epochs: 300
patience: 50
monitor: metric
published:
  gin: {mean: 0.596, std: 0.045, source: "Errica et al. 2020 (population std)"}
  sage: {mean: 0.582, std: 0.06, source: "Errica et al. 2020 (population std)"}
