"""The node, graph and link tasks: what a model is given, what it must predict, and how that is scored."""
