"""Trains packs of runs as one tensor program. It knows no data set's name, no Optuna and no MLflow."""

# Part of every run's identity. Raise it whenever a change to `ops`, `tasks` or `engine` changes a number.
VERSION = 1
