version: 1
description: PubMed citations, Planetoid's public split
task: node
data: {source: planetoid, name: PubMed}
features: {scaling: rows}
protocol: {kind: given}
metric: accuracy
epochs: 200
patience: 100
monitor: metric
