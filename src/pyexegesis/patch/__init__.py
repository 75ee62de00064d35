"""A fit written into LLVM's source, as a patch that has been checked."""
