"""Turning the exporter's answers into an instruction set's tables."""
