"""Compiled code: its image in memory, its functions, their control flow and their loops."""
