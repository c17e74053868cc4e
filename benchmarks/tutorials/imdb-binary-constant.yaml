version: 1
description: IMDB-BINARY with one constant feature, on Errica et al.'s folds
task: graph
data: {source: tu, name: IMDB-BINARY}
features: {fallback: constant}
protocol: {kind: errica}
metric: accuracy
epochs: 300
patience: 50
