"""Opcodes under the names that LLVM 14 and 19 gave them, as old result files and scripts still do."""

import re

_TAKES_IMMEDIATE = (
    "AESKEYGENASSIST|CMPS[SDH]|EXTRACT|INSERT|PCLMULQDQ|PCMP[EI]STR|PEXTR|PINSR|FPCLASS|PERM2|ROUND|SM3RNDS2"
    "|RNDSCALES"
)
# Applied in order, since some opcodes were renamed more than once.
_RENAMES = (
    (r"^(K[A-Z]+)rr$", r"\1kk"),
    (r"^(KSHIFT[A-Z]+)ri$", r"\1ki"),
    (r"^(VPMOV.2MZ\d*)rr$", r"\1kr"),
    (r"^(VPMOVM2.Z\d*)rr$", r"\1rk"),
    (r"(?<=AESKEYGENASSIST)128", ""),
    (r"(?<=[FI](?:32|64))x", "X"),
    (rf"^((?:V|MMX_)?(?:{_TAKES_IMMEDIATE})[A-Z\d]*[rm]++)(?!i)", r"\1i"),
    (r"^(VFPCLASS\w+?)r(?=[rm]i)", r"\1"),
    (r"^(VFPCLASS\w+|VPCMP\w+)mib", r"\1mbi"),
    (r"^(VPDP[A-Z\d]+|VRNDSCALES.Z)(?=[rm](?![rm]))", r"\1r"),
    (r"^(VP?BLENDV[A-Z]+r[rm])$", r"\1r"),
    (r"^(VPERM[IT]2[A-Z]+?)(?<!Z)(?=128|256|r)", r"\1Z"),
    (r"^(VBROADCAST[FI]128)$", r"\1rm"),
    (r"^(VBROADCAST[FI]\d\dX\d)(?:Z128(?=rm))", r"\1Z256"),
    (r"^(VBROADCAST[FI]\d\dX\d)(?=rm)", r"\1Z"),
    (r"_Int(kz?)$", r"\1_Int"),
    (r"^PUSHi16$", "PUSH16i"),
    (r"^PUSHi32$", "PUSH32i"),
    (r"^MMX_MOVD64from64rm$", "MMX_MOVD64from64mr"),
    (r"^([SU]DOT_ZZZI?)_S$", r"\1_BtoS"),
    (r"^([SU]DOT_ZZZI?)_D$", r"\1_HtoD"),
    (r"_(REAL|NAME)$", ""),
)


def current_name(former: str) -> str:
    """What became of a name that the tables lack. The result may be unknown to them too."""
    for pattern, replacement in _RENAMES:
        former = re.sub(pattern, replacement, former)
    return former
