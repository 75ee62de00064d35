"""What the generators are told about AArch64."""
