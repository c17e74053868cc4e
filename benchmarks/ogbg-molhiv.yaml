version: 1
description: Molecules, active against HIV or not, OGB's scaffold split
task: graph
data: {source: ogb, name: ogbg-molhiv}
protocol: {kind: given}
metric: roc_auc
epochs: 100
patience: 50
monitor: metric
recipes:  # after OGB's examples, whose GIN is gine
  gcn: {edge_features: true, stem: true, layout: ogb, layers: 5, hidden: 300, residual: false, pooling: mean,
    dropout: 0.5, lr: 0.001, patience: 0}
  gine: {layout: ogb, layers: 5, hidden: 300, residual: false, pooling: mean, dropout: 0.5, lr: 0.001, patience: 0}
published:
  gcn: {mean: 0.7606, source: "Hu et al. 2020"}
  gine: {mean: 0.7558, source: "Hu et al. 2020 (GIN)"}
