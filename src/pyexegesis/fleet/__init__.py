"""One validation over many hosts."""
