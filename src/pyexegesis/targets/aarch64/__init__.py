"""The facts of AArch64."""
