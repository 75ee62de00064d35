"""Which perf events count cycles, uops and ports on each CPU."""
