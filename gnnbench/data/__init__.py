"""Data sets: reading them, making their features and splitting them. `prepare.prepare` does all three."""
