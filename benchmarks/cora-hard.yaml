version: 1
description: Cora with 500 hard negatives per link, sampled by HeaRT's method
task: link
data: {source: planetoid, name: Cora}
protocol: {kind: links, splits: 1, hard_negatives: 500}
metric: mrr
epochs: 300
patience: 100
monitor: metric
# No published score applies, because these are not the links and negatives of the HeaRT paper.
