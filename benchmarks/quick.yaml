description: A first look at real data, in under five minutes on two cores
models: [mlp, gcn, gin]
benchmarks:
  - {benchmark: cora, trials: 8, seeds: 5}
  - {benchmark: citeseer, trials: 8, seeds: 5}
  - {benchmark: enzymes, trials: 0, seeds: 1, folds: 5, epochs: 80}
  - {benchmark: imdb-binary, trials: 0, seeds: 1, folds: 5, epochs: 40}
  - {benchmark: cora-link, trials: 0, seeds: 1, folds: 5, epochs: 150}
