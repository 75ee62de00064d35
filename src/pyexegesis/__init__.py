"""Measure what machine instructions cost, and check LLVM's scheduling models against it."""
