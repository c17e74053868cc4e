"""Fair, reproducible comparisons of graph neural networks."""
