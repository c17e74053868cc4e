version: 1
description: Molecules, active against HIV or not, OGB's scaffold split
task: graph
data: {source: ogb, name: ogbg-molhiv}
protocol: {kind: given}
metric: roc_auc
epochs: 100
patience: 50
monitor: metric
recipes:  # after OGB's examples
  gcn: &ogb {layers: 5, hidden: 300, norm: batch, residual: false, pooling: mean, dropout: 0.5, lr: 0.001,
    batch_size: 32, patience: 0}
  gin: *ogb
  gine: {stem: true, layers: 5, hidden: 300, norm: batch, residual: false, pooling: mean, dropout: 0.5, lr: 0.001,
    batch_size: 32, patience: 0}
published:
  gcn: {mean: 0.7606, source: "Hu et al. 2020 (with bond embeddings)"}
  gin: {mean: 0.7558, source: "Hu et al. 2020 (with bond embeddings)"}
  gine: {mean: 0.7558, source: "Hu et al. 2020 (GIN)"}
