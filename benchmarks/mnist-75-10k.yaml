version: 1
description: A seeded 10,000 of the mnist-75 graphs
task: graph
data: {source: mnist, form: clusters}
subset: {size: 10000}
protocol: {kind: given}
metric: accuracy
epochs: 50
patience: 10
monitor: metric
# No published score applies, because these graphs are built here, and are not MNISTSuperpixels.
