"""Code to run: users' text and generated snippets, assembled into loops."""
