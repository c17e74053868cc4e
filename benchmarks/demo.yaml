description: The three tasks on bundled data, with no download
benchmarks: [digits-node, {benchmark: digits-graph, trials: 2}, digits-link]
models: [mlp, gcn, sage]
trials: 4
seeds: 1
