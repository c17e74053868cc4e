"""Nested selection with Optuna: plans packs, and hands them to workers."""
