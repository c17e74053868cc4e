"""Nested selection: which trials each fold runs, and which of them it retrains."""
