"""The x86 instructions that are tried as fillers and as blockers."""

from collections.abc import Sequence

from pyexegesis.arch.base import UopProbes
from pyexegesis.arch.x86_64.assembly import at, op, part
from pyexegesis.isa import Instruction

# Those that do not read their destination come first: they need only one register for it.
_SCALAR = "ANDN64rr CMP64rr IMUL64rri8 RORX64ri SHL64ri BT64rr CMOV64rr POPCNT64rr MOV64rm MOV64mr"
# Without AVX, each is used under its legacy name, which has no V.
_NARROW = """
    VPADDDrr VPANDrr VPADDSWrr VMULPSrr VADDPSrr VMAXPSrr VPMULLWrr VPSLLDri VPSHUFDri VUNPCKLPSrr
    VPACKSSWBrr VPALIGNRrri VCVTDQ2PSrr VRCPPSr VPCMPGTQrr VPMOVMSKBrr VMOVPQIto64rr
    VMOV64toPQIrr VMOVUPSrm VMOVUPSmr
"""
# Intel's server cores close one vector port while 512-bit uops are in flight, which changes every set.
_WIDE = """
    VPADDDZrr VPANDDZrr VPADDSWZrr VMULPSZrr VADDPSZrr VMAXPSZrr VPMULLWZrr VPSLLDZri VPSHUFDZri
    VUNPCKLPSZrr VPACKSSWBZrr VPALIGNRZrri VCVTDQ2PSZrr VPCMPDZrri VPMOVD2MZkr VPMOVMSKBrr
    VMOV64toPQIrr VMOVUPSZrm VMOVUPSZmr
"""


def uop_probes(features: frozenset[str]) -> UopProbes:
    narrow = _NARROW.split() if "avx" in features else [name[1:] for name in _NARROW.split()]
    return UopProbes(
        _fillers,
        ("VSQRTPDr", "SQRTPDr"),
        "ADD64rm",
        "MOV64rm",
        lambda bits: [*_SCALAR.split(), *(_WIDE.split() if bits == 512 else narrow)],
    )


def _fillers(spare: str) -> Sequence[Instruction]:
    """One-byte NOPs are too dense for Intel's uop cache, Zen 5 is slow with others, and Zen 4 fuses all."""
    return [op("NOOPL", *at("RAX", 8)), op("NOOP"), op("XOR32rr", *[part(spare, 32)] * 3)]
