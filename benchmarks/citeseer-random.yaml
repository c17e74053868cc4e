version: 1
description: CiteSeer's largest component, 100 splits with 20 training nodes per class
task: node
data: {source: planetoid, name: CiteSeer, largest_component: true}
protocol: {kind: per-class, train: 20, validation: 30, splits: 100}
metric: accuracy
epochs: 1000
patience: 50
monitor: loss
# No published scores: Shchur et al. use another CiteSeer file than Planetoid's.
