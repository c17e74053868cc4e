version: 2
description: CiteSeer with HeaRT's published links and 500 hard negatives each
task: link
data: {source: planetoid, name: CiteSeer}
protocol: {kind: heart}
metric: mrr
epochs: 300
patience: 100
monitor: metric
recipes:  # HeaRT stops after 55 of its epochs without a gain. For NCN, each of those is three steps.
  gae: {layers: 1, embedding: 256, all_pairs: true, lr: 0.001, weight_decay: 1.0e-7, clip: 1.0, epochs: 1000, patience: 55}
  ncn: {embedding: 256, lr: 0.001, epochs: 1500, patience: 165}
published:
  gae: {mean: 0.2525, std: 0.0082, source: "Li et al. 2023 (HeaRT)"}
  ncn: {mean: 0.2865, std: 0.0121, source: "Li et al. 2023 (HeaRT)"}
  cn: {mean: 0.0842, source: "Li et al. 2023 (HeaRT)"}
  aa: {mean: 0.1082, source: "Li et al. 2023 (HeaRT)"}
