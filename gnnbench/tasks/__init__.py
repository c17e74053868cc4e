"""Node, graph and link tasks: what a model is fed, the loss and the metrics."""
