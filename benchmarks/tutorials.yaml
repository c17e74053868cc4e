description: The classic tutorials' models beside our baselines, on a small budget
# The budget suits a laptop. --trials, --seeds, --folds and --epochs raise it for every entry.
trials: 4
seeds: 3
benchmarks:
  - benchmark: cora
    models:
      - ./tutorials/citations.py:SmallGcn
      - ./tutorials/stacks.py:GcnStack
      - &normalised {model: ./tutorials/layers.py:NormalisedConv, params: {head: linear}}  # It gives unit vectors.
      - ./tutorials/layers.py:SumConv
      - gcn
  - benchmark: citeseer
    models: [./tutorials/stacks.py:GcnStack, *normalised, ./tutorials/layers.py:SumConv, gcn]
  - benchmark: citeseer-link
    models: [{model: ./tutorials/citations.py:AutoEncoder, params: {embedding: 16}}, gae]
    folds: 3
    seeds: 1
    epochs: 100
  - &graphs
    benchmark: enzymes
    models: [{model: ./tutorials/stacks.py:GinStack, params: {batch_size: 64, lr: 0.01}}, gin]
    folds: 3
    seeds: 1
    epochs: 40
  - <<: *graphs
    benchmark: tutorials/imdb-binary-constant.yaml
    epochs: 20
  - &images
    benchmark: tutorials/mnist-75-intensity.yaml
    models: [{model: ./tutorials/images.py:TanhGcn, params: {batch_size: 64, lr: 0.0007}}, gcn]
    trials: 0
    seeds: 1
    epochs: 7
  - <<: *images
    benchmark: tutorials/mnist-75-positions.yaml
  - <<: *images
    benchmark: tutorials/mnist-grid-2k.yaml
    models: [{model: ./tutorials/images.py:Cnn, params: {lr: 0.001}}, gcn]
