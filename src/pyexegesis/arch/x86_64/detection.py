"""An x86 CPU's name and usable features, from CPUID. The names are those of LLVM's Host.cpp."""

import ctypes
import functools
import struct
from collections.abc import Callable
from contextlib import suppress

from pyexegesis.arch.detection import CoreKind, CoreType, Host, Native
from pyexegesis.arch.patterns import entries

Cpuid = Callable[[int, int], tuple[int, ...]]
EAX, EBX, ECX, EDX = range(4)
EXTENDED = 0x8000_0000

_CPUID = bytes.fromhex(
    "53 4989d0 89f8 89f1"  # push rbx; mov r8, rdx; mov eax, edi; mov ecx, esi
    "0fa2"  # cpuid
    "418900 41895804 41894808 4189500c"  # store eax, ebx, ecx and edx at r8
    "5b c3"  # pop rbx; ret
)
_XGETBV = bytes.fromhex("31c9 0f01d0 48c1e220 4809d0 c3")  # XCR0, with its halves joined

# The register state that the kernel must have enabled in XCR0.
_YMM, _ZMM, _TILES, _APX, _LWP = 0x6, 0xE6, 3 << 17, 1 << 19, 1 << 62
_ARCH_REQ_XCOMP_PERM, _XFEATURE_XTILEDATA = 0x1023, 18
_AT_HWCAP2, _HWCAP2_FSGSBASE = 26, 2

# (leaf, subleaf, register, state needed): each bit with the features that it reports.
_FEATURE_BITS = {
    (1, 0, EDX, 0): "0:x87 8:cx8 15:cmov 23:mmx 24:fxsr 25:sse 26:sse2",
    (1, 0, ECX, 0): "0:sse3 1:pclmul 3:monitor 5:vmx 6:smx 9:ssse3 13:cx16 19:sse4.1 20:sse4.2,crc32 "
    "22:movbe 23:popcnt 25:aes 27:xsave 30:rdrnd",
    (1, 0, ECX, _YMM): "12:fma 28:avx 29:f16c",
    (7, 0, EBX, 0): "0:fsgsbase 2:sgx 3:bmi 8:bmi2 10:invpcid 11:rtm 18:rdseed 19:adx 20:smap "
    "23:clflushopt 24:clwb 29:sha",
    (7, 0, EBX, _YMM): "5:avx2",
    (7, 0, EBX, _ZMM): "16:avx512f 17:avx512dq 21:avx512ifma 26:avx512pf 27:avx512er 28:avx512cd "
    "30:avx512bw 31:avx512vl",
    (7, 0, ECX, 0): "0:prefetchwt1 4:pku 5:waitpkg 7:shstk 8:gfni 22:rdpid 25:cldemote 27:movdiri "
    "28:movdir64b 29:enqcmd",
    (7, 0, ECX, _YMM): "9:vaes 10:vpclmulqdq",
    (7, 0, ECX, _ZMM): "1:avx512vbmi 6:avx512vbmi2 11:avx512vnni 12:avx512bitalg 14:avx512vpopcntdq",
    (7, 0, EDX, 0): "5:uintr 14:serialize 16:tsxldtrk 18:pconfig",
    (7, 0, EDX, _ZMM): "2:avx5124vnniw 3:avx5124fmaps 8:avx512vp2intersect 23:avx512fp16",
    (7, 0, EDX, _TILES): "22:amx-bf16 24:amx-tile 25:amx-int8",
    (7, 1, EAX, 0): "3:raoint 7:cmpccxadd 17:fred 18:lkgs 19:wrmsrns 22:hreset 27:msrlist 31:movrs",
    (7, 1, EAX, _YMM): "0:sha512 1:sm3 2:sm4 4:avxvnni 23:avxifma",
    (7, 1, EAX, _ZMM): "5:avx512bf16",
    (7, 1, EAX, _TILES): "21:amx-fp16",
    (7, 1, EBX, 0): "1:tse",
    (7, 1, ECX, 0): "5:msr-imm",
    (7, 1, EDX, 0): "14:prefetchi 15:usermsr",
    (7, 1, EDX, _YMM): "4:avxvnniint8 5:avxneconvert 10:avxvnniint16",
    (7, 1, EDX, _ZMM): "19:avx10.1,avx10.2",
    (7, 1, EDX, _TILES): "8:amx-complex",
    (7, 1, EDX, _APX): "21:egpr,push2pop2,ppx,ndd,ccmp,nf,cf,zu",
    (0xD, 1, EAX, 1): "0:xsaveopt 1:xsavec 3:xsaves",
    (0x14, 0, EBX, 0): "4:ptwrite",
    (0x19, 0, EBX, 0): "0:kl 2:widekl",
    (0x1E, 1, EAX, _TILES): "4:amx-fp8 6:amx-tf32 7:amx-avx512 8:amx-movrs",
    (EXTENDED + 1, 0, ECX, 0): "0:sahf 2:svm 5:lzcnt 6:sse4a 8:prfchw 21:tbm 29:mwaitx",
    (EXTENDED + 1, 0, ECX, _YMM): "11:xop 16:fma4",
    (EXTENDED + 1, 0, ECX, _LWP): "15:lwp",
    (EXTENDED + 1, 0, EDX, 0): "27:rdtscp 29:64bit 30:3dnowa 31:3dnow",
    (EXTENDED + 8, 0, EBX, 0): "0:clzero 3:invlpgb 4:rdpru 9:wbnoinvd",
    (EXTENDED + 0x1F, 0, EAX, 0): "4:sev-snp 6:rmpquery",
}

# (vendor, family): each name with its model numbers in hexadecimal. The first match counts. A name stands
# for the core, so Arrow Lake-U (b5) is meteorlake, for its Redwood Cove, where LLVM goes by the brand.
_MODELS = {
    ("GenuineIntel", 6): "core2:0f,16 penryn:17,1d nehalem:1a,1e,1f,2e westmere:25,2c,2f sandybridge:2a,2d "
    "ivybridge:3a,3e haswell:3c,3f,45,46 broadwell:3d,47,4f,56 skylake:4e,5e,8e,9e,a5,a6 rocketlake:a7 "
    "skylake-avx512:55 cannonlake:66 icelake-client:7d,7e icelake-server:6a,6c tigerlake:8c,8d "
    "alderlake:97,9a gracemont:be raptorlake:b7,ba,bf,d7 meteorlake:aa,ac,b5 arrowlake:c5 arrowlake-s:c6 "
    "lunarlake:bd pantherlake:cc,e5 wildcatlake:d5 sapphirerapids:8f emeraldrapids:cf graniterapids:ad "
    "graniterapids-d:ae bonnell:1c,26,27,35,36 silvermont:37,4a,4c,4d,5a,5d goldmont:5c,5f goldmont-plus:7a "
    "tremont:86,8a,96,9c sierraforest:af grandridge:b6 clearwaterforest:dd knl:57 knm:85",
    ("GenuineIntel", 0xF): "nocona:00-ff",
    ("GenuineIntel", 0x12): "novalake:01,03",
    ("GenuineIntel", 0x13): "diamondrapids:01",
    ("AuthenticAMD", 0xF): "k8:00-ff",
    ("AuthenticAMD", 0x10): "amdfam10:00-ff",
    ("AuthenticAMD", 0x12): "amdfam10:00-ff",
    ("AuthenticAMD", 0x14): "btver1:00-ff",
    ("AuthenticAMD", 0x15): "bdver2:02,10-1f bdver1:00-0f bdver3:30-3f bdver4:60-7f",
    ("AuthenticAMD", 0x16): "btver2:00-ff",
    ("AuthenticAMD", 0x17): "znver1:00-2f znver2:30-3f,47,60-7f,84-87,90-af",
    ("AuthenticAMD", 0x19): "znver3:00-0f,20-5f znver4:10-1f,60-7f,a0-af",
    ("AuthenticAMD", 0x1A): "znver5:00-4f,60-77,d0-d7",
}
# CPUs that share a model number, and the feature that tells them apart.
_VARIANTS = {
    "skylake-avx512": {"avx512bf16": "cooperlake", "avx512vnni": "cascadelake"},
    "k8": {"sse3": "k8-sse3"},
}
_HYPERVISOR_BIT, _HYBRID_BIT = 31, 15
# Leaf 0x1A has a core's type in its top byte, and its native model below. The values are those of
# mapfile.csv in Intel's perfmon lists.
_CORE_TYPES: dict[int, CoreType] = {0x20: "efficiency", 0x40: "performance"}
_LOW_POWER = ("arrowlake", 0x2000_0002)  # Arrow Lake-H has two Crestmont cores beside its Skymont ones
# They have both types of core, but do not say that they are hybrid once one type is switched off.
_HYBRIDS = "alderlake raptorlake meteorlake lunarlake arrowlake arrowlake-s pantherlake wildcatlake novalake"
_ARCH_SHSTK_STATUS, _SHSTK = 0x5005, 1


def _cpuid(native: Native) -> Cpuid:
    """For the core that the caller is pinned to."""
    run, registers = native.function(_CPUID, 3), (ctypes.c_uint32 * 4)()

    @functools.cache  # in a VM, each CPUID leaves the guest
    def cpuid(leaf: int, subleaf: int) -> tuple[int, ...]:
        run(leaf, subleaf, ctypes.addressof(registers))
        return tuple(registers)

    return cpuid


def detect(native: Native) -> Host:
    cpuid = _cpuid(native)
    xcr0 = native.function(_XGETBV)() if cpuid(1, 0)[ECX] >> 27 & 1 else 0
    if xcr0 & _TILES:
        # Linux faults on tile registers until a process asks for them. Children inherit the permission.
        try:
            native.syscall("arch_prctl", _ARCH_REQ_XCOMP_PERM, _XFEATURE_XTILEDATA)
        except OSError:
            xcr0 &= ~_TILES
    return identify(cpuid, xcr0, native.libc.getauxval(_AT_HWCAP2))


def core_kind(native: Native) -> CoreKind | None:
    return _kind(_cpuid(native))


def has_shadow_stack(native: Native) -> bool:
    features = ctypes.c_uint64()
    with suppress(OSError):  # a kernel without them
        native.syscall("arch_prctl", _ARCH_SHSTK_STATUS, ctypes.addressof(features))
    return bool(features.value & _SHSTK)


def identify(cpuid: Cpuid, xcr0: int, hwcap2: int) -> Host:
    read = functools.partial(_read, cpuid)
    usable: dict[str, bool] = {}
    for (leaf, subleaf, register, state), bits in _FEATURE_BITS.items():
        value = read(leaf, subleaf)[register] if xcr0 & state == state else 0
        for bit, names in entries(bits):
            usable |= dict.fromkeys(names, bool(value >> int(bit) & 1))
    usable["avx10.2"] = usable["avx10.2"] and read(0x24)[EBX] & 0xFF >= 2
    usable["widekl"] &= usable["kl"]
    usable["fsgsbase"] &= bool(hwcap2 & _HWCAP2_FSGSBASE)
    features = frozenset(name for name, present in usable.items() if present)

    vendor, family, model = _signature(cpuid)
    kind = _kind(cpuid)
    name = _name(vendor, family, model, features)
    if name == "tremont" and kind and kind.type == "performance":
        name = "icelake-client"  # Lakefield's one Sunny Cove
    return Host(
        "x86_64",
        name,
        f"{vendor}-{family}-{model}".lower(),
        _text(*(word for leaf in (2, 3, 4) for word in read(EXTENDED + leaf))),
        kind.type if kind else None,
        features,
        frozenset(usable) - features,
        frozenset({"CPUID"} if read(1)[ECX] >> _HYPERVISOR_BIT & 1 else ()),
    )


def _read(cpuid: Cpuid, leaf: int, subleaf: int = 0) -> tuple[int, ...]:
    # Past the last leaf, Intel answers with another leaf's data and not with zeros.
    valid = leaf <= cpuid(leaf & EXTENDED, 0)[EAX] and (leaf != 7 or subleaf <= cpuid(7, 0)[EAX])
    return cpuid(leaf, subleaf) if valid else (0, 0, 0, 0)


def _signature(cpuid: Cpuid) -> tuple[str, int, int]:
    """The vendor, family and model."""
    _, ebx, ecx, edx = cpuid(0, 0)
    version = cpuid(1, 0)[EAX]
    family, model = version >> 8 & 0xF, version >> 4 & 0xF
    if family >= 6:
        model |= version >> 12 & 0xF0
    if family == 0xF:
        family += version >> 20 & 0xFF
    return _text(ebx, edx, ecx), family, model


def _kind(cpuid: Cpuid) -> CoreKind | None:
    native_model = _read(cpuid, 0x1A)[EAX]
    core_type = _CORE_TYPES.get(native_model >> 24)
    if core_type is None:
        return None
    name = _name(*_signature(cpuid))
    is_hybrid = _read(cpuid, 7)[EDX] >> _HYBRID_BIT & 1
    if not (is_hybrid or (core_type == "efficiency" and name in _HYBRIDS.split())):
        return None
    return CoreKind("low-power" if (name, native_model) == _LOW_POWER else core_type, hex(native_model))


def _name(vendor: str, family: int, model: int, features: frozenset[str] = frozenset()) -> str | None:
    """LLVM guesses for a model that it has not seen. We do not: a wrong model makes false findings."""
    number = f"{model:02x}"
    for name, spans in entries(_MODELS.get((vendor, family), "")):
        if any(span[:2] <= number <= span[-2:] for span in spans):
            variants = _VARIANTS.get(name, {})
            return next((variants[feature] for feature in variants if feature in features), name)
    return None


def _text(*words: int) -> str:
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0].decode("ascii", "replace").strip()
