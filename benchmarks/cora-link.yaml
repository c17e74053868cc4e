version: 1
description: Cora citations, ten 85/5/10 splits of the links
task: link
data: {source: planetoid, name: Cora}
protocol: {kind: links, splits: 10}
metric: roc_auc
epochs: 300
patience: 100
monitor: metric
recipes:  # The models' defaults are the paper's.
  gae: {epochs: 200, patience: 0}
  vgae: {epochs: 200, patience: 0}
published:
  gae: {mean: 0.91, source: "Kipf and Welling 2016"}
  vgae: {mean: 0.914, source: "Kipf and Welling 2016"}
