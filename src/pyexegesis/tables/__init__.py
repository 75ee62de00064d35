"""Data generated from LLVM, its loaders, and the exporter that makes it."""
