description: The suite `standard`, cut down to what two CPU cores train in about half an hour
models: [mlp, gcn, gin]
trials: 8
seeds: 1
benchmarks:
  - {benchmark: cora, models: [mlp, gcn, sage, gat, gin], trials: 32, seeds: 10}
  - {benchmark: citeseer, models: [mlp, gcn, sage, gat, gin], trials: 32, seeds: 10}
  - {benchmark: cora-cv, models: [mlp, gcn, labelprop]}
  - {benchmark: citeseer-cv, models: [mlp, gcn, labelprop]}
  - {benchmark: cora-link, models: [mlp, gcn, aa], epochs: 100}
  - {benchmark: citeseer-link, models: [mlp, gcn, aa], epochs: 100}
  - {benchmark: enzymes, models: [mlp, gcn, gin, wl], epochs: 60}
  - {benchmark: imdb-binary, models: [mlp, gin, wl], epochs: 30}
  - {benchmark: mnist-75-10k, models: [mlp, gcn, gin, monet], trials: 0, seeds: 2, epochs: 12}
  - {benchmark: mnist-superpixels, models: [mlp, gcn, sage, gat, gin], trials: 8, seeds: 3}
