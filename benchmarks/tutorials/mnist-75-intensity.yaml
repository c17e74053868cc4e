version: 1
description: 15% of the mnist-75 graphs, split 80/20, with intensity alone
task: graph
data: {source: mnist, form: clusters}
subset: {size: 0.15}
features: {positions: false}
protocol: {kind: holdout, test: 0.2}
metric: accuracy
epochs: 50
patience: 10
