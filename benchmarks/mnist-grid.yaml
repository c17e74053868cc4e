version: 1
description: MNIST images as pixel grids with eight neighbours, 55k/5k/10k
task: graph
data: {source: mnist, form: grid}
protocol: {kind: given}
metric: accuracy
epochs: 50
patience: 10
monitor: metric
