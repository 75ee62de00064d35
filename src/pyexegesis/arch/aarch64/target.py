"""The instructions and limits of an AArch64 processor that measuring relies on."""

from functools import cache, partial

from pyexegesis.arch.aarch64.assembly import op
from pyexegesis.arch.aarch64.exceptions import special_case
from pyexegesis.arch.aarch64.harness import Harness
from pyexegesis.arch.aarch64.helpers import Helpers
from pyexegesis.arch.aarch64.usage import usages
from pyexegesis.arch.target import Encode, Target, Unsupported, UopProbes, Usage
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
    "SHLv4i32_shift FCVTZSv2f64 SHA1Hrr AESMCrr LDRQui STRQui SMULHrr UMOVvi64 FCVTZSUXDr TBLv16i8Two CBZX"
)
# These tell a program its vector length in streaming mode, from outside that mode.
_SME_WITHOUT_STREAMING = ("rdsvl", "addsvl", "addspl")


def target(cpu: str, features: frozenset[str], encode: Encode) -> Target:
    outside_streaming = {name for name in features if not name.startswith(("sme", "ssve"))}
    return Target(
        Harness(features, encode),
        counter="X28",
        one_cycle_chain=op("ADDXrs", "X0", "X0", "X1", 0),
        # The 32-bit form, which every core takes in a fixed number of cycles.
        check_chain=op("MADDWrrr", "W0", "W0", "W1", "WZR"),
        nop=op("NOP"),
        fence=op("ISB", 15),
        may_share_core=cpu in _NOP_WIDTHS,
        nop_width=_NOP_WIDTHS.get(cpu, _LEAST_NOP_WIDTH),
        uop_probes=UopProbes(
            # Neoverse cores fuse a NOP with the next instruction. Most zero a register in the renamer.
            fillers=lambda spare: [op("MOVZXi", spare, 0, 0), op("NOP")],
            slow=("FSQRTDr",),
            elsewhere="LDRXui",
            blockers=lambda bits: _BLOCKERS.split(),
            uops_in_slot=2,  # Arm's cores split a macro-operation in two after dispatch
        ),
        usages=partial(_usages, outside_streaming),
        helpers=cache(Helpers),
    )


def _usages(outside_streaming: set[str], opcode: Opcode) -> list[Usage]:
    special = special_case(opcode.name)
    if special.refused:
        raise Unsupported(special.reason)
    needs_streaming = any(map(outside_streaming.isdisjoint, opcode.features))
    if needs_streaming and opcode.mnemonic not in _SME_WITHOUT_STREAMING:
        raise Unsupported("runs only in SME's streaming mode, where a unit outside the core may do the work")
    return usages(opcode, special)
