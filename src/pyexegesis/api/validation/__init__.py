"""The stages of `validate`, which work alike on one machine and on many."""
