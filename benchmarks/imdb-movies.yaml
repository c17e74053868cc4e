version: 1
description: Genres in a graph of movies, directors and actors, Fu et al.'s split
task: node
data: {source: imdb-movies}
protocol: {kind: given}
metric: accuracy
epochs: 200
patience: 100
monitor: metric
