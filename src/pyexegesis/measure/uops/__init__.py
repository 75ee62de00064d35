"""How many uops an instruction has and which ports they use, from counters or from cycles alone."""
