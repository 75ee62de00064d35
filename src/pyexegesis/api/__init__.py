"""The operations behind the commands, a module each."""
