"""Static statistics of compiled code."""
