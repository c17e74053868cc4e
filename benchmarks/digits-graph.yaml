version: 1
description: 600 of scikit-learn's digits as 8x8 pixel grids; no download
task: graph
data: {source: digits, form: grid}
subset: {size: 600}
features: {scaling: standard}
protocol: {kind: cv, folds: 3}
metric: accuracy
epochs: 30
patience: 10
monitor: metric
