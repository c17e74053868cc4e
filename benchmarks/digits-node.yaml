version: 1
description: scikit-learn's digits as a 5-nearest-neighbour graph; no download
task: node
data: {source: digits, form: knn}
protocol: {kind: cv, folds: 3}
metric: accuracy
epochs: 50
patience: 20
monitor: metric
