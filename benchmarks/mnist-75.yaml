version: 1
description: 75-node graphs built from the MNIST images, 55k/5k/10k
task: graph
data: {source: mnist, form: clusters}
protocol: {kind: given}
metric: accuracy
epochs: 50
patience: 10
monitor: metric
# No published score applies, because these graphs are built here, and are not MNISTSuperpixels.
