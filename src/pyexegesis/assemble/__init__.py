"""From a snippet to a program that can run."""
