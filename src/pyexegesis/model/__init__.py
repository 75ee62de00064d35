"""Scheduling models and their arithmetic."""
