version: 1
description: Links of the digits' 5-nearest-neighbour graph; no download
task: link
data: {source: digits, form: knn}
protocol: {kind: links, splits: 3}
metric: roc_auc
epochs: 40
patience: 20
monitor: metric
