version: 1
description: IMDB-BINARY, nested 10-fold with isomorphic graphs kept together
task: graph
data: {source: tu, name: IMDB-BINARY}
features: {fallback: degree, max_degree: 135}
protocol: {kind: cv, folds: 10, grouped: true}
metric: accuracy
epochs: 300
patience: 50
monitor: metric
