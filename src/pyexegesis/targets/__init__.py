"""Facts about each instruction set and its processors."""
