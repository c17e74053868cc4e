version: 1
description: Cora's largest component, 100 splits with 20 training nodes per class
task: node
data: {source: planetoid, name: Cora, largest_component: true}
protocol: {kind: per-class, train: 20, validation: 30, splits: 100}
metric: accuracy
epochs: 1000
patience: 50
monitor: loss
published:
  gcn: {mean: 0.815, std: 0.013, source: "Shchur et al. 2018"}
  gat: {mean: 0.818, std: 0.013, source: "Shchur et al. 2018"}
  monet: {mean: 0.813, std: 0.013, source: "Shchur et al. 2018"}
  mlp: {mean: 0.582, std: 0.021, source: "Shchur et al. 2018"}
  labelprop: {mean: 0.744, std: 0.026, source: "Shchur et al. 2018"}
