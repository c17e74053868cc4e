version: 1
description: CiteSeer with HeaRT's published links and 500 hard negatives each
task: link
data: {source: planetoid, name: CiteSeer}
protocol: {kind: heart}
metric: mrr
epochs: 300
patience: 100
monitor: metric
published:
  cn: {mean: 0.0842, source: "Li et al. 2023 (HeaRT)"}
  aa: {mean: 0.1082, source: "Li et al. 2023 (HeaRT)"}
