description: The three tasks on bundled data, with no download
benchmarks: [digits-node, digits-graph, digits-link]
models: [mlp, gcn, sage]
trials: 4
seeds: 1
