"""Facts about x86-64."""
