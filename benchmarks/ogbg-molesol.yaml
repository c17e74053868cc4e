version: 1
description: Molecules' solubility in water, OGB's scaffold split
task: graph
data: {source: ogb, name: ogbg-molesol}
protocol: {kind: given}
metric: rmse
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
  gcn: {mean: 1.114, source: "Hu et al. 2020 (with bond embeddings)"}
  gin: {mean: 1.173, source: "Hu et al. 2020 (with bond embeddings)"}
  gine: {mean: 1.173, source: "Hu et al. 2020 (GIN)"}
