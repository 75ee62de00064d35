"""Measurements, their files and their history."""
