"""Scheduling models and counter tables from TableGen records."""
