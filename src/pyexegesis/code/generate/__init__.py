"""From an opcode to the snippets that expose its cost."""
