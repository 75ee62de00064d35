"""The real llvm-mca with the scheduling models of a source tree, and the tests of LLVM that run it."""
