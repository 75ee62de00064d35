"""From a program to cycles and event counts."""
