"""The AArch64 side of the Target seam."""

from collections.abc import Sequence
from functools import cache

from pyexegesis.arch.aarch64.assembly import op
from pyexegesis.arch.aarch64.exceptions import special
from pyexegesis.arch.aarch64.harness import Harness
from pyexegesis.arch.aarch64.helpers import Helpers
from pyexegesis.arch.aarch64.usage import usages
from pyexegesis.arch.base import Encode, Unsupported, UopProbes, Usage
from pyexegesis.isa import Opcode

# The cores that run several threads, and the NOPs a cycle that one thread reaches at least.
_NOP_WIDTHS = {
    **dict.fromkeys(("neoverse-e1", "cortex-a65", "cortex-a65ae"), 2),
    **dict.fromkeys(("thunderx2t99", "thunderx3t110"), 4),
    "olympus": 8,
}
# For any other core that Linux shows with a sibling: only the in-order ones above are narrower.
_LEAST_NOP_WIDTH = 4
_BLOCKERS = (
    "ADDXrs ADDSXri UBFMXri MADDWrrr CRC32Xrr LDRXui STRXui ADDv4i32 FADDv4f32 FMULv4f32 MULv4i32 "
    "SHLv4i32_shift FCVTZSv2f64 SHA1Hrr AESMCrr LDRQui STRQui"
)
# These tell a program its vector length in streaming mode, from outside that mode.
_SME_WITHOUT_STREAMING = ("rdsvl", "addsvl", "addspl")


class Target:
    counter = "X28"

    def __init__(self, cpu: str, features: frozenset[str], encode: Encode) -> None:
        self.harness = Harness(features, encode)
        self.one_cycle_chain = op("ADDXrs", "X0", "X0", "X1", 0)
        # The 32-bit form, which every core takes in a fixed number of cycles.
        self.check_chain = op("MADDWrrr", "W0", "W0", "W1", "WZR")
        self.nop = op("NOP")
        self.may_share_core = cpu in _NOP_WIDTHS
        self.nop_width = _NOP_WIDTHS.get(cpu, _LEAST_NOP_WIDTH)
        self.uop_probes = UopProbes(
            # Neoverse cores fuse a NOP with the next instruction. Most zero a register in the renamer.
            lambda spare: [op("MOVZXi", spare, 0, 0), self.nop],
            ("FSQRTDr",),
            "STRXui",
            "LDRXui",
            lambda bits: _BLOCKERS.split(),
        )
        self.helpers = cache(Helpers)
        self._outside_streaming = {name for name in features if not name.startswith(("sme", "ssve"))}

    def usages(self, opcode: Opcode) -> Sequence[Usage]:
        exception = special(opcode.name)
        if exception.refused:
            raise Unsupported(exception.reason)
        needs_streaming = any(map(self._outside_streaming.isdisjoint, opcode.features))
        if needs_streaming and opcode.mnemonic not in _SME_WITHOUT_STREAMING:
            raise Unsupported(
                "runs only in SME's streaming mode, where a unit outside the core may do the work"
            )
        return usages(opcode, exception)
