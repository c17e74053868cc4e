version: 1
description: Cora's largest component, 100 splits with 20 training nodes per class
task: node
data: {source: planetoid, name: Cora, largest_component: true}
protocol: {kind: per-class, train: 20, validation: 30, splits: 100}
metric: accuracy
epochs: 1000
patience: 50
monitor: loss
recipes:  # These are from Shchur et al. 2018.
  gcn: {hidden: 64, lr: 0.01, dropout: 0.8, weight_decay: 0.001, decay_on: first}
  gat: {hidden: 64, heads: 8, lr: 0.01, dropout: 0.6, attention_dropout: 0.3, weight_decay: 0.01}
  monet: {hidden: 32, kernels: 2, lr: 0.003, dropout: 0.7, weight_decay: 0.05}
  mlp: {hidden: 64, lr: 0.005, dropout: 0.8, weight_decay: 0.01, monitor: penalised}
published:
  gcn: {mean: 0.815, std: 0.013, source: "Shchur et al. 2018"}
  gat: {mean: 0.818, std: 0.013, source: "Shchur et al. 2018"}
  monet: {mean: 0.813, std: 0.013, source: "Shchur et al. 2018"}
  mlp: {mean: 0.582, std: 0.021, source: "Shchur et al. 2018"}
  labelprop: {mean: 0.744, std: 0.026, source: "Shchur et al. 2018"}
