version: 1
description: Actors' ego networks in three genres, on Errica et al.'s folds
task: graph
data: {source: tu, name: IMDB-MULTI}
features: {fallback: degree, max_degree: 88}
protocol: {kind: errica}
metric: accuracy
epochs: 300
patience: 50
monitor: metric
# No published score applies, because Errica et al. give the degree as one number, not one-hot.
