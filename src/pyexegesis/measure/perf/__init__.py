"""Counting cycles and events through perf_event_open."""
