"""Loads users' layers and models, and runs them as they are written."""
