description: Heterophilous graphs, molecules and a typed graph, tuned; for a GPU
benchmarks:
  - minesweeper
  - tolokers
  - chameleon-filtered
  - amazon-photo
  - imdb-movies
  - ogbg-molbace
  - ogbg-molesol
  - hiv
  - tox21
