version: 1
description: CiteSeer citations, nested stratified 10-fold
task: node
data: {source: planetoid, name: CiteSeer}
features: {scaling: rows}
protocol: {kind: cv, folds: 10}
metric: accuracy
epochs: 200
patience: 50
monitor: metric
