"""Straight-line blocks cut from programs, which are run without the memory that they were written for."""
