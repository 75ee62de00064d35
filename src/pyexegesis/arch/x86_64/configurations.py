"""Operands that change an opcode's cost, which llvm-exegesis tries under --max-configs-per-opcode."""

from pyexegesis.arch import Configuration
from pyexegesis.arch.x86_64.assembly import op, part
from pyexegesis.isa import Opcode

_LEA_RESULTS = {"LEA64r": "RAX", "LEA64_32r": "EAX"}
_SCALES, _DISPLACEMENTS = (1, 2, 4, 8), (0, 42)  # many cores take longer over a scale, or over three parts
_CONDITIONS = range(16)  # on Intel's cores, those that read both groups of flags take another uop
_MOVE_BITS = {"CMOV16rr": 16, "CMOV32rr": 32, "CMOV64rr": 64}
# Each copy waits for its own old result, so it takes this many to fill the ports.
_RESULTS = ("RAX", "RCX", "RDX", "RSI", "RDI", "R8", "R9", "R10", "R11", "R12")


def configurations(opcode: Opcode, is_chain: bool) -> list[Configuration]:
    name, results = opcode.name, _RESULTS[: 1 if is_chain else None]
    if name in _LEA_RESULTS:
        base, index = ("RAX", "RAX") if is_chain else ("RCX", "RDX")
        return [
            Configuration(
                f"{displacement}(%{base}, %{index}, {scale})",
                [op(name, _LEA_RESULTS[name], base, scale, index, displacement, None)],
            )
            for scale in _SCALES
            for displacement in _DISPLACEMENTS
        ]
    if name == "SETCCr":
        back = [op("TEST8rr", "AL", "AL")] * is_chain
        copies = [[op(name, part(each, 8), code) for each in results] + back for code in _CONDITIONS]
    elif bits := _MOVE_BITS.get(name):
        parts = [part(each, bits) for each in results]
        copies = [[op(name, each, each, part("RBX", bits), code) for each in parts] for code in _CONDITIONS]
    else:
        return []
    return [Configuration("", each) for each in copies]
