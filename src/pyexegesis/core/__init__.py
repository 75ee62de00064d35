"""Plain values and files, which every layer uses."""
