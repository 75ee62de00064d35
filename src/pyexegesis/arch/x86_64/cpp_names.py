"""The C++ that X86's models refer to, from X86BaseInfo.h and X86MCTargetDesc.cpp."""

from pyexegesis.arch.cpp_names import CppNames
from pyexegesis.isa import Role

_CONDITIONS = ("O", "NO", "B", "AE", "E", "NE", "BE", "A", "S", "NS", "P", "NP", "L", "GE", "LE", "G")
_IP_HAS_LOCK = 1 << 4
ADDRESS_ROLES: tuple[Role, ...] = ("base", "scale", "index", "displacement", "segment")

CPP_NAMES = CppNames(
    {f"X86::COND_{name}": code for code, name in enumerate(_CONDITIONS)},
    prefix_tests={"X86_MC::hasLockPrefix": ("lock", _IP_HAS_LOCK)},
    addresses={"X86MemOperand": ADDRESS_ROLES},
)
