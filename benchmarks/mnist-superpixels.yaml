version: 1
description: Monti et al.'s MNISTSuperpixels, 55k/5k/10k
task: graph
data: {source: mnist-superpixels}
protocol: {kind: given}
metric: accuracy
epochs: 50
patience: 10
monitor: metric
published:
  monet: {mean: 0.9111, source: "Monti et al. 2017"}
