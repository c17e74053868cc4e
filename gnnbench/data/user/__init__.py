"""Readers of users' data: tables, TU folders, .npz files and Python objects."""
