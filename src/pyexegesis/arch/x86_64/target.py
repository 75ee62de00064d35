"""The instructions and limits of an x86-64 processor that measuring relies on."""

from collections.abc import Sequence
from functools import cache, partial

from pyexegesis.arch.target import Encode, Target, UopProbes
from pyexegesis.arch.x86_64.assembly import at, op, part
from pyexegesis.arch.x86_64.harness import Harness
from pyexegesis.arch.x86_64.helpers import Helpers
from pyexegesis.arch.x86_64.usage import usages
from pyexegesis.arch.x86_64.wrappers import BranchWrappers
from pyexegesis.isa import Instruction

# For the cores that run two threads: below the dispatch width where the decoders are narrower, since
# one-byte NOPs are too dense for some uop caches.
_NOP_WIDTHS = {
    2: "bonnell knl knm",
    4: "nehalem westmere bdver1 bdver2 bdver3 bdver4 sandybridge ivybridge haswell broadwell skylake "
    "skylake-avx512 cascadelake cooperlake cannonlake icelake-client icelake-server tigerlake rocketlake "
    "znver1 znver2",
    5: "alderlake raptorlake meteorlake sapphirerapids emeraldrapids graniterapids znver3",
    8: "znver5",
    12: "znver4",  # two fuse into each of its six slots
}
# A core that is not listed is at least as wide as the first that had its features.
_NOP_WIDTHS_SINCE = {8: {"sse4a", "avx512vp2intersect"}, 5: {"avxvnni"}, 4: {"avx2"}}
# Two FMAs and two loads of 256 bits a cycle. On Intel's cores such a loop would itself change the clock.
_MOST_POWER, _SINCE_ZEN_2 = ("VFMADD231PSYm", 0.5), {"sse4a", "fma", "rdpid"}
# The blockers. Those that do not read their destination come first: they need only one register for it.
_SCALAR = "ANDN64rr CMP64rr IMUL64rri8 RORX64ri SHL64ri BT64rr CMOV64rr POPCNT64rr MOV64rm MOV64mr JCC_1"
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
_EVEX, _PREFIXES_BEFORE_EVEX = 0x62, bytes.fromhex("26 2e 36 3e 64 65 67")  # segments, and the address size


def target(cpu: str, features: frozenset[str], encode: Encode) -> Target:
    widths = [width for width, names in _NOP_WIDTHS.items() if cpu in names.split()]
    widths += [width for width, since in _NOP_WIDTHS_SINCE.items() if since <= features]
    narrow = _NARROW.split() if "avx" in features else [name[1:] for name in _NARROW.split()]
    return Target(
        Harness(features, encode),
        counter="R15",
        # Never an immediate: Golden Cove folds chains of those in the renamer.
        one_cycle_chain=op("ADD64rr", "RAX", "RAX", "RBX"),
        check_chain=op("IMUL32rr", "EAX", "EAX", "EBX"),
        nop=op("NOOP"),
        fence=op("LFENCE"),
        may_share_core=True,
        nop_width=widths[0] if widths else None,
        uop_probes=UopProbes(
            _fillers,
            slow=("VSQRTPDr", "SQRTPDr"),
            elsewhere="MOV64rm",
            blockers=lambda bits: [*_SCALAR.split(), *(_WIDE.split() if bits == 512 else narrow)],
            vector_length=_vector_length,
        ),
        usages=partial(usages, wrappers=BranchWrappers(encode)),
        helpers=cache(partial(Helpers, features)),
        most_power=_MOST_POWER if features >= _SINCE_ZEN_2 else None,
    )


def _vector_length(code: bytes) -> int:
    """EVEX.L'L of a memory form. `vcvtpd2ps (%rax), %ymm0` and its broadcast name no ZMM register."""
    evex = code.lstrip(_PREFIXES_BEFORE_EVEX)
    # Its three payload bytes are followed by the opcode and ModRM. Between registers, L'L may mean rounding.
    is_memory_form = len(evex) > 5 and evex[0] == _EVEX and evex[5] >> 6 != 3
    return 128 << (evex[3] >> 5 & 3) if is_memory_form else 0


def _fillers(spare: str) -> Sequence[Instruction]:
    """One-byte NOPs are too dense for Intel's uop cache, Zen 5 is slow with others, and Zen 4 fuses all."""
    return [op("NOOPL", *at("RAX", 8)), op("NOOP"), op("XOR32rr", *[part(spare, 32)] * 3)]
