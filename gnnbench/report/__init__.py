"""Turns ledgers and exports into leaderboards, statistical tests and the HTML page, without importing torch."""
