"""Changes that a benchmark makes to its data before the folds are drawn."""
