"""The names of x86 features: iced-x86's in LLVM's spelling, and ours where LLVM has none."""

import re

from pyexegesis.isa import Feature
from pyexegesis.tables.extract.description import Description, Requirement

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

_K7_TO_K10 = r"athlon.*|k8.*|opteron.*|amdfam10|barcelona|geode"
# Features that LLVM lacks or has dropped: what each is, and a pattern for the CPUs that have it.
# The pattern is searched in "cpu=NAME" followed by the CPU's features in LLVM.
OWN_FEATURES = {
    "3dnow": ("3DNow! instructions", rf"cpu=({_K7_TO_K10}|k6-[23]|c3|winchip2) "),
    "3dnowa": ("Athlon's extensions to 3DNow!", rf"cpu=({_K7_TO_K10}) "),
    "avx5124fmaps": ("Xeon Phi's fused multiply-add of four registers", "cpu=knm "),
    "avx5124vnniw": ("Xeon Phi's dot products of four registers", "cpu=knm "),
    "avx512er": ("Xeon Phi's exponentials and reciprocals", "cpu=(kn[lm]|mic_avx512) "),
    "avx512pf": ("Xeon Phi's gather and scatter prefetches", "cpu=(kn[lm]|mic_avx512) "),
    "prefetchwt1": ("prefetch to L2 with intent to write", "cpu=(kn[lm]|mic_avx512) "),
    "monitor": ("monitor and mwait", " sse3 "),
    "rdtscp": ("rdtscp", " (sse4.2|sse4a) |cpu=(k8|opteron|athlon64)-sse3 "),
    "smap": ("clac and stac", "cpu=(?!kn|mic_).* rdseed "),
    "svm": ("AMD's virtualisation", " sse4a "),
    "vmx": ("Intel's virtualisation", "cpu=(?!x86-64)(?!.* sse4a ).* ssse3 "),
    "invlpgb": ("broadcast TLB invalidation", " rdpru .* vaes "),
    "sev-snp": ("AMD's secure nested paging", " rdpru .* vaes "),
    "rmpquery": ("rmpquery", " avx512f .* rdpru "),
    "fred": ("flexible return and event delivery", "cpu=(pantherlake|wildcatlake) | (usermsr|egpr) "),
    "lkgs": ("lkgs", "cpu=(pantherlake|wildcatlake) | (usermsr|egpr) "),
    # These come with some parts of a family only, or with no CPU that LLVM lists.
    "smx": ("Intel's safer mode", None),
    "tdx": ("Intel's trust domains", None),
    "tse": ("Intel's total storage encryption", None),
    "msrlist": ("rdmsrlist and wrmsrlist", None),
    "wrmsrns": ("wrmsrns", None),
    "msr-imm": ("rdmsr and wrmsrns with an immediate", None),
    "padlock": ("VIA's PadLock", None),
}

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


def add_own_features(isa: Description) -> None:
    listings = {name: f"cpu={name} {' '.join(sorted(cpu.features))} " for name, cpu in isa.cpus.items()}
    for feature, (description, pattern) in OWN_FEATURES.items():
        implies = isa.features["avx512f"].implies | {"avx512f"} if "avx512" in feature else frozenset()
        isa.features.setdefault(feature, Feature(feature, implies, False, description))
        for name, cpu in isa.cpus.items():
            if pattern and re.search(pattern, listings[name]):
                isa.cpus[name] = cpu._replace(features=cpu.features | {feature})
