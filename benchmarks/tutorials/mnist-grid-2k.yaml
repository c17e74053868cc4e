version: 1
description: A seeded 2,000 of the mnist-grid graphs, split 80/20
task: graph
data: {source: mnist, form: grid}
subset: {size: 2000}
protocol: {kind: holdout, test: 0.2}
metric: accuracy
epochs: 50
patience: 10
