version: 1
description: Molecules that inhibit HIV or not, on OGB's scaffold split
task: graph
data: {source: moleculenet, name: hiv}
protocol: {kind: scaffold}
metric: roc_auc
epochs: 100
patience: 50
monitor: metric
published:
  gcn: {mean: 0.7606, source: "Hu et al. 2020 (ogbg-molhiv)"}
  gin: {mean: 0.7558, source: "Hu et al. 2020 (ogbg-molhiv)"}
