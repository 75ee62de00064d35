"""Checks findings on x86-64 with loops that share nothing with the product's generator, encoder or meter.

Only the tables are shared: an opcode's operands, and how it is spelt. The system's assembler builds the
loops, `timer.c` times them, and llvm-mca says what the model makes of the same text.
"""
