"""What no bit map describes on x86: the choice of prefixes, and addresses."""
