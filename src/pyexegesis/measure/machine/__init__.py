"""Facts about a core as a whole, from cycles alone: widths, buffers, ports, idioms, fusion and bypasses."""
