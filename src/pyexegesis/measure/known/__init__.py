"""Testing the meters on snippets whose counts are known."""
