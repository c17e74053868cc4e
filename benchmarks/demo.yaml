description: The three tasks on bundled data, with no download
benchmarks: [digits-node, {benchmark: digits-graph, trials: 0}, digits-link]
models: [mlp, gcn, sage]
trials: 4
seeds: 1
