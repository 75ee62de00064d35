"""From a file that a user wrote to a snippet that can run."""
