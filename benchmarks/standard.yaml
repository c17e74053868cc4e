description: Five data sets, all three tasks, tuned; for a GPU
benchmarks:
  - cora
  - citeseer
  - cora-cv
  - citeseer-cv
  - enzymes
  - imdb-binary
  - cora-link
  - citeseer-link
  - {benchmark: mnist-superpixels, trials: 8, seeds: 3}
