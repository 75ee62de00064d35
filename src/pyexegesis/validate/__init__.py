"""Checking a model night after night: rounds of measuring, the baseline, the history and comparisons."""
