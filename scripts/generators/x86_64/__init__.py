"""What the generators are told about x86-64."""
