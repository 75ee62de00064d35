"""Runs, records and baselines in SQLite."""
