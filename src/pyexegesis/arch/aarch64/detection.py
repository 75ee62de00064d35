"""An Arm CPU's name from MIDR_EL1, as in LLVM's Host.cpp, and its usable features from Linux's HWCAPs."""

import ctypes
import struct
from collections.abc import Sequence

from pyexegesis.arch.detection import SHORTEST_VECTOR_BYTES, Host, Native
from pyexegesis.arch.patterns import entries

_AT_HWCAPS = (16, 26, 29)  # AT_HWCAP, AT_HWCAP2 and AT_HWCAP3
_HWCAP_CPUID = 1 << 11  # the kernel answers reads of the ID registers
_PR_SVE_GET_VL, _PR_GET_SHADOW_STACK_STATUS, _SHADOW_STACK_ENABLED = 51, 74, 1
_READ_MIDR = struct.pack("<2I", 0xD5380000, 0xD65F03C0)  # mrs x0, midr_el1; ret

# For each HWCAP word: LLVM features, and the bits that must all be set.
_FEATURE_BITS = (
    "fp-armv8:0 neon:1 aes:3,4 sha2:5,6 crypto:3,4,5,6 crc:7 lse:8 fullfp16:9,10 rdm:12 jsconv:13 "
    "complxnum:14 rcpc:15 ccpp:16 sha3:17,21 sm4:18,19 dotprod:20 sve:22 fp16fml:23 dit:24 lse2:25 "
    "rcpc-immo:26 flagm:27 ssbs:28 sb:29 pauth:30,31 gcs:32 cmpbr:33 fprcvt:34 f8f32mm:35 f8f16mm:36 "
    "sve-f16f32mm:37 sve-aes2:39 sve-bfscale:40 sve2p2:41 sme2p2:42 ssve-bitperm:43 ssve-aes:44 "
    "ssve-fexpa:45 sme-tmop:46 sme-mop4:47",
    "ccdp:0 sve2:1 sve-aes:2,3 sve2-aes:1,2,3 sve-bitperm:4 sve2-bitperm:1,4 sve-sha3:5 sve2-sha3:1,5 "
    "sve-sm4:6 sve2-sm4:1,6 altnzcv:7 fptoint:8 f32mm:10 f64mm:11 i8mm:13 bf16:14 rand:16 bti:17 mte:18 "
    "ecv:19 sme:23 sme-i16i64:24 sme-f64f64:25 sme-fa64:30 wfxt:31 cssc:34 sve2p1:36 sme2:37 sme2p1:38 "
    "sme-b16b16:41 sme-f16f16:42 mops:43 hbc:44 sve-b16b16:45 rcpc3:46 lse128:47 lut:49 faminmax:50 fp8:51 "
    "fp8fma:52 fp8dot4:53 fp8dot2:54 sme-lutv2:57 sme-f8f16:58 sme-f8f32:59 ssve-fp8fma:60 ssve-fp8dot4:61 "
    "ssve-fp8dot2:62",
    "lsfe:2 ls64:3 sve-b16mm:4 sve2p3:5 sme2p3:7 f16mm:8 f16f32dot:9 f16f32mm:10",
)

_CAVIUM = "thunderxt88:0a1 thunderx2t99:0af,516"
# Each implementer's name, and its CPUs with their part numbers in hexadecimal.
_PARTS = {
    0x41: (
        "Arm",
        "cortex-a34:d02 cortex-a53:d03 cortex-a35:d04 cortex-a55:d05 cortex-a65:d06 cortex-a57:d07 "
        "cortex-a72:d08 cortex-a73:d09 cortex-a75:d0a cortex-a76:d0b neoverse-n1:d0c cortex-a77:d0d "
        "cortex-a76ae:d0e cortex-r82ae:d14 cortex-r82:d15 neoverse-v1:d40 cortex-a78:d41 cortex-a78ae:d42 "
        "cortex-a65ae:d43 cortex-x1:d44 cortex-a510:d46 cortex-a710:d47 cortex-x2:d48 neoverse-n2:d49 "
        "neoverse-e1:d4a cortex-a78c:d4b cortex-x1c:d4c cortex-a715:d4d cortex-x3:d4e neoverse-v2:d4f "
        "cortex-a520:d80 cortex-a720:d81 cortex-x4:d82 neoverse-v3ae:d83 neoverse-v3:d84 cortex-x925:d85 "
        "cortex-a725:d87 cortex-a520ae:d88 cortex-a720ae:d89 c1-nano:d8a c1-pro:d8b c1-ultra:d8c "
        "neoverse-n3:d8e cortex-a320:d8f c1-premium:d90",
    ),
    0x42: ("Broadcom", _CAVIUM),
    0x43: ("Cavium", _CAVIUM),
    0x46: ("Fujitsu", "a64fx:001 fujitsu-monaka:003"),
    0x48: ("HiSilicon", "tsv110:d01"),
    0x4E: ("NVIDIA", "carmel:004 olympus:010"),
    0x51: (
        "Qualcomm",
        "oryon-1:001 kryo:201,205,211 cortex-a73:800,801 cortex-a75:802,803 cortex-a76:804,805 falkor:c00 "
        "saphira:c01",
    ),
    0x53: ("Samsung", "exynos-m3:002 exynos-m4:003"),
    0x61: (
        "Apple",
        "apple-m1:020,021,022,023,024,025,028,029 apple-m2:030,031,032,033,034,035,038,039 apple-m3:048,049",
    ),
    0x6D: ("Microsoft", "neoverse-n2:d49"),
    0xC0: ("Ampere", "ampere1:ac3 ampere1a:ac4 ampere1b:ac5 ampere1c:ac7"),
}


def detect(native: Native) -> Host:
    hwcaps = [native.libc.getauxval(key) for key in _AT_HWCAPS]
    midr = native.function(_READ_MIDR)() if hwcaps[0] & _HWCAP_CPUID else 0
    answer = native.libc.prctl(_PR_SVE_GET_VL, 0, 0, 0, 0)
    return identify(midr, hwcaps, 8 * (answer & 0xFFFF) if answer > 0 else None)


def has_shadow_stack(native: Native) -> bool:
    """Arm's is the guarded control stack. A kernel without it leaves the status at zero."""
    status, unused = ctypes.c_ulong(), [ctypes.c_ulong()] * 3
    native.libc.prctl(_PR_GET_SHADOW_STACK_STATUS, ctypes.byref(status), *unused)
    return bool(status.value & _SHADOW_STACK_ENABLED)


def identify(midr: int, hwcaps: Sequence[int], sve_bits: int | None = None) -> Host:
    usable = {
        name: all(word >> int(bit) & 1 for bit in bits)
        for word, text in zip(hwcaps, _FEATURE_BITS, strict=True)
        for name, bits in entries(text)
    }
    # Its instructions work on 256 bits at a time, and are undefined for shorter vectors.
    usable["f64mm"] &= sve_bits != 128
    features = frozenset(name for name, present in usable.items() if present)
    implementer, part = midr >> 24 & 0xFF, f"{midr >> 4 & 0xFFF:03x}"
    maker, parts = _PARTS.get(implementer, (f"implementer {implementer:#04x}", ""))
    return Host(
        "aarch64",
        next((name for name, numbers in entries(parts) if part in numbers), None),
        f"arm-{implementer:02x}-{part}",
        f"{maker} part 0x{part} r{midr >> 20 & 0xF}p{midr & 0xF}"
        + (f", {sve_bits}-bit SVE" if sve_bits else ""),
        None,
        features,
        frozenset(usable) - features,
        vector_bytes=sve_bits // 8 if sve_bits else SHORTEST_VECTOR_BYTES,
    )
