"""Each file format: its reader beside its writer."""
