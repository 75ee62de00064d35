"""Instructions to bytes and text, and bytes back to instructions."""
