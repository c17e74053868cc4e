"""Changes to a benchmark's data: those that it makes before the folds are drawn, and those of an ablation."""
