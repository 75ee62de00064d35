"""The C++ that AArch64's models refer to, from AArch64AddressingModes.h and AArch64MCTargetDesc.cpp."""

from collections.abc import Callable

from pyexegesis.arch.cpp_names import CppNames

_SHIFTS = ("LSL", "LSR", "ASR", "ROR", "MSL")
_EXTENDS = ("UXTB", "UXTH", "UXTW", "UXTX", "SXTB", "SXTH", "SXTW", "SXTX")
# A shift or an extension is packed, with its amount, into an immediate of at most nine bits.
_PACKED_IMMEDIATES = range(1 << 9)
_DECODERS: dict[str, Callable[[int], int]] = {
    "getShiftType": lambda packed: packed >> 6 if packed >> 6 < len(_SHIFTS) else -1,
    "getShiftValue": lambda packed: packed & 63,
    "getArithExtendType": lambda packed: len(_SHIFTS) + (packed >> 3 & 7),
    "getArithShiftValue": lambda packed: packed & 7,
    "getMemExtendType": lambda packed: len(_SHIFTS) + (packed >> 1 & 7),
    "getMemDoShift": lambda packed: packed & 1,
}

CPP_NAMES = CppNames(
    {f"AArch64_AM::{name}": code for code, name in enumerate(_SHIFTS + _EXTENDS)},
    decoders={f"AArch64_AM::{name}": (decode, _PACKED_IMMEDIATES) for name, decode in _DECODERS.items()},
    register_tests={
        f"AArch64_MC::{name}": frozenset(f"{bank}{number}" for bank in banks for number in range(32))
        for name, banks in (("isHForm", "H"), ("isQForm", "Q"), ("isFpOrNEON", "BHSDQ"))
    },
)
