"""Trains packs of runs as one tensor program. It knows no data set's name, no Optuna and no MLflow."""

# This is part of every run's identity. Raise it with any change to `ops`, `tasks` or `engine` that moves a number.
VERSION = 3
