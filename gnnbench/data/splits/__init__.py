"""Splits of nodes, graphs or links into training, validation and test parts."""
