"""Models from an LLVM build, through the exporter."""
