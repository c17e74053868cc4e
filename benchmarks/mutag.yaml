version: 1
description: Molecules, mutagenic or not, nested stratified 10-fold
task: graph
data: {source: tu, name: MUTAG}
protocol: {kind: cv, folds: 10}
metric: accuracy
epochs: 300
patience: 50
monitor: metric
