"""The measuring process's memory.

Addresses are fixed and under 2 GiB, so that a seed always gives the same values and 32-bit
addressing reaches everything. The gaps between regions are left unmapped to catch stray accesses.
"""

from typing import NamedTuple

KIB = 1 << 10
MIB = 1 << 20


class Region(NamedTuple):
    start: int
    size: int

    @property
    def end(self) -> int:
        return self.start + self.size

    def __contains__(self, address: object) -> bool:
        return isinstance(address, int) and self.start <= address < self.end


STATE = Region(0x7000_0000, 256 * KIB)
SIGNAL_STACK = Region(0x7010_0000, 256 * KIB)
CONSTANTS = Region(0x7020_0000, MIB)
DRIVERS = Region(0x7040_0000, MIB)
ACCESSES = Region(0x7060_0000, 8 * MIB)  # the addresses that a block or a compiled loop reaches
TEXT_DATA = Region(0x70E1_0000, 2 * MIB - 128 * KIB)  # what a snippet names; some loads reach only 1 MiB
CODE = Region(0x7100_0000, 8 * MIB)
STACK = Region(0x7400_0000, 8 * MIB)
LOOP_DATA = Region(0x7500_0000, 40 * MIB)  # a compiled loop's arrays, and what it refers to in its file
SCRATCH = Region(0x7800_0000, 64 * MIB)
RESERVED = Region(STATE.start, SCRATCH.end + MIB - STATE.start)

STACK_POINTER = STACK.start + STACK.size // 2
# Room on both sides, for negative offsets and for pointers that walk.
DATA = SCRATCH.start + SCRATCH.size // 4

# Words of STATE that the driver, the loops and the runner share.
(
    SAVED_STACK,  # the caller's stack pointer; zero while no program runs
    SAVED_THREAD,  # the caller's thread pointer
    SAVED_CONTROL,  # the caller's floating-point control state
    RESUME,  # where a loop goes when it ends
    ABORT,  # where the signal handler goes
    NEXT_WINDOW,
    NEXT_READING,
    ITERATIONS,
    SPILL,  # a loop that has no register of its own borrows one
    FAULT_SIGNAL,
    FAULT_CODE,
    FAULT_ADDRESS,
    FAULT_PC,
    NEXT_NOTE,  # of a compiled loop's trace, in ACCESSES
) = range(STATE.start, STATE.start + 14 * 8, 8)
# Pairs of a loop's entry and its iterations, ended by a zero.
WINDOWS = Region(STATE.start + KIB, 31 * KIB)
TICKS = Region(WINDOWS.end, 16 * KIB)  # of the timer in each window, and then its last reading
READINGS = Region(TICKS.end, STATE.end - TICKS.end)
# Added to half the address of a window's second reading of the timer, it gives that of the window's ticks.
TO_TICKS = TICKS.start - (READINGS.start + 8) // 2
