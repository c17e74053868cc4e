description: The papers' recipes, beside their published scores
trials: 0
benchmarks:
  - {benchmark: cora, models: [gcn, gat, sgc, appnp], seeds: 20}
  - {benchmark: citeseer, models: [gcn, gat, sgc, appnp], seeds: 20}
  - {benchmark: cora-link, models: [gae, vgae]}
  - {benchmark: citeseer-link, models: [gae, vgae]}
  - {benchmark: citeseer-heart, models: [cn, aa, ra], seeds: 1}
  - {benchmark: cora-random, models: [gcn, gat, mlp, labelprop], seeds: 1}
  - {benchmark: citeseer-heart, models: [gae], seeds: 3}
  - {benchmark: amazon-photo, models: [sage], seeds: 3}
  - {benchmark: minesweeper-luo, models: [gcn], seeds: 1}
  - {benchmark: ogbg-molbace, models: [gcn, gine], seeds: 3}
  - {benchmark: ogbg-molesol, models: [gcn, gine], seeds: 3}
  - {benchmark: citeseer-heart, models: [ncn], seeds: 1}  # Each epoch validates on 113,000 pairs.
  - {benchmark: citeseer, models: [grand], seeds: 3}
  - {benchmark: cora, models: [grand], seeds: 2}  # Each step propagates all 1,433 features, so a run takes minutes.
  # These train dozens of layers for up to 1,500 epochs, so a run takes minutes on a CPU.
  - {benchmark: cora, models: [gcnii], seeds: 2}
  - {benchmark: citeseer, models: [gcnii], seeds: 2}
