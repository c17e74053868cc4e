version: 1
description: Proteins, enzyme or not, on Errica et al.'s folds
task: graph
data: {source: tu, name: PROTEINS}
features: {scaling: standard}
protocol: {kind: errica}
metric: accuracy
epochs: 300
patience: 50
monitor: metric
