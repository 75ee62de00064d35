"""The names of x86 features: iced-x86's in LLVM's spelling, and those of opcodes that it does not know."""

import re

from pyexegesis.tables.exporter.description import Requirement

# Every CPU that runs 64-bit code has these.
_BASELINE = "INTEL8086 INTEL186 INTEL286 INTEL386 INTEL486 X64 CPUID TSC MSR RDPMC SEP SYSCALL SMM PAUSE"
# Other names are LLVM's once they are in lower case without underscores. A bar parts alternatives.
_RENAMED = {
    "AESKLE": "kl",
    "AMX_BF16": "amx-bf16",
    "AMX_COMPLEX": "amx-complex",
    "AMX_FP16": "amx-fp16",
    "AMX_INT8": "amx-int8",
    "AMX_TILE": "amx-tile",
    "BMI1": "bmi",
    "CET_IBT": "nopl",  # without CET, endbr is a long NOP
    "CET_SS": "shstk",
    "CLFSH": "sse2",
    "CMPXCHG16B": "cx16",
    "D3NOW": "3dnow",
    "D3NOWEXT": "3dnowa",
    "FPU": "x87",
    "FPU287": "x87",
    "FPU387": "x87",
    "HLE_OR_RTM": "rtm",
    "INVEPT": "vmx",
    "INVVPID": "vmx",
    "MONITORX": "mwaitx",
    "MULTIBYTENOP": "nopl",
    "PADLOCK_ACE": "padlock",
    "PADLOCK_PHE": "padlock",
    "PADLOCK_PMM": "padlock",
    "PADLOCK_RNG": "padlock",
    "PCLMULQDQ": "pclmul",
    "PREFETCHITI": "prefetchi",
    "PREFETCHW": "3dnow|prfchw",
    "RDRAND": "rdrnd",
    "SEV_SNP": "sev-snp",
    "SGX1": "sgx",
    "OSS": "sgx",
    "SKINIT_OR_SVM": "svm",
    "SKINIT": "svm",
    "SSE4_1": "sse4.1",
    "SSE4_2": "sse4.2",
}
# LLVM has a feature of its own for each of these mnemonics.
_BY_MNEMONIC = {"LAHF": "sahf", "SAHF": "sahf", "CRC32": "crc32"}

# What iced-x86 is too old to decode. Every pattern that matches an opcode's name adds its features.
_NEW_OPCODES = {
    r"_ND": "ndd",
    r"_NF": "nf",
    r"^(CCMP|CTEST)": "ccmp",
    r"^CFCMOV": "cf",
    r"^(IMUL|SET)ZU": "zu",
    r"^(PUSH|POP)2": "push2pop2",
    r"^(PUSH|POP)(2P|P64r)$": "ppx",
    r"^JMPABS": "egpr",
    r"^V?MOVRS|^PREFETCHRST2": "movrs",
    r"^U(RD|WR)MSR": "usermsr",
    r"^(RDMSRri|WRMSRNSir)": "msr-imm",
    r"^TDP\w*F8PS": "amx-fp8",
    r"^TMMULTF32PS": "amx-tf32",
    r"^TILELOADDRS": "amx-movrs",
    r"^(TCVTROW|TILEMOVROW)": "amx-avx512",
    r"^VSM4": "sm4",
    r"^MONTMUL": "padlock",
    r"^MOVBE": "movbe",
}


def requirement_of(cpuid_features: list[str], mnemonic: str) -> Requirement:
    """iced-x86's names for an instruction's features, as ours."""
    if mnemonic in _BY_MNEMONIC:
        return ((_BY_MNEMONIC[mnemonic],),)
    needed = [name for name in cpuid_features if name not in _BASELINE.split()]
    names = {_RENAMED.get(name, name.lower().replace("_", "")) for name in needed}
    return tuple(sorted(tuple(alternatives.split("|")) for alternatives in names))


def features_from_name(opcode_name: str) -> set[str]:
    return {feature for pattern, feature in _NEW_OPCODES.items() if re.search(pattern, opcode_name)}
