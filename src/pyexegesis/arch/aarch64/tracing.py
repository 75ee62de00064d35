"""The addresses that AArch64 instructions reach, and the code that checks them."""

from collections.abc import Callable, Sequence
from typing import cast

from pyexegesis.arch.aarch64.assembly import WORD, op
from pyexegesis.arch.aarch64.effects import effects
from pyexegesis.arch.aarch64.harness import SETTABLE, THREAD_POINTER, TPIDR, add, move
from pyexegesis.arch.target import Encode
from pyexegesis.arch.tracing import CHECKER, LOGGER, NEXT_ENTRY, RANGES, SAVED, Access, Reference, Tracing
from pyexegesis.isa import Instruction, Line
from pyexegesis.tables import load_isa

_FLUSH_TO_ZERO = 1 << 24 | 1 << 19  # in FPCR: for single and double precision, and for half
_STORES = {1: "BB", 2: "HH", 4: "W", 8: "X"}
_PAGE = 4096
_UXTW, _UXTX, _SXTW = 2, 3, 6  # an extension, which an operand has above its three bits of shift
_SHORTEST_VECTOR = 16  # bytes
_ELEMENT_SHIFTS = "bhwdq"
_ZEROING = (3, 7, 4)  # the first operands of SYS for `dc zva`
_CACHE_OPERATIONS = (3, 7)
_ZEROED_BYTES = 64  # on every core of Arm's; the architecture allows more, so the access is unbounded


class AArch64Tracing(Tracing):
    volatile = r"MRRS|STL?T?X[RP]"
    # Copies and sets of any length, tags, matrix slices, the guarded stack, and vectors of addresses.
    untraceable = r"CPY(F?[PME])|(MOPS)?SET(G?O?[PME])|ST[Z2]*G|LDG|.*_MXIPXX|(LD|ST)R_(ZA|TX)|GCS|MSRR|SYSP"
    spare_registers = tuple(f"X{number}" for number in range(28, 3, -1) if number != 16)
    store_registers = ("X0", "X1")

    def __init__(self, encode: Encode) -> None:
        super().__init__(encode)
        self.flushing_denormals = {"FPCR": _FLUSH_TO_ZERO}
        self._registers = load_isa("aarch64").registers

    def accesses(self, line: Line) -> Sequence[Access]:
        opcode, operands = cast(Instruction, line.instruction)
        does, size = effects(opcode), opcode.memory_bytes or _SHORTEST_VECTOR
        if opcode.name == "SYSxt" and operands[:2] == _CACHE_OPERATIONS:
            register, zeroes = str(operands[-1]), operands[:3] == _ZEROING
            address = (op("ORRXrs", "X0", "XZR", register, 0),)
            return [Access(address, (register,), _ZEROED_BYTES, not zeroes, zeroes, is_unbounded=zeroes)]
        places = {operand.role: place for place, operand in enumerate(opcode.operands)}
        if "base" not in places:
            return [Access((), (), size, loads=True, stores=False)] if does.loads else []
        base = str(operands[places["base"]])
        if base.startswith("Z"):
            return []  # a prefetch, as nothing else with such a base can be traced
        access = Access((add("X0", base),), (base,), size, does.loads, does.stores)
        if "index" in places:
            access = self._indexed(access, line, places["index"])
        elif "displacement" in places and "post_indexed" not in opcode.traits:
            step, steps = opcode.operands[places["displacement"]].step_bytes, operands[places["displacement"]]
            access = access._replace(address=(*access.address, *self._offset(line, step, cast(int, steps))))
        if opcode.traits & {"pre_indexed", "post_indexed"}:
            after = operands[places["base"] + 1 :]
            access = access._replace(moves=(base, *[name for name in after if isinstance(name, str)]))
        if not opcode.mnemonic.startswith(("ldp", "ldnp")):
            return [access]
        halves = [self._registers[str(name)].root for name in operands[places["base"] - 2 : places["base"]]]
        access = access._replace(size=size // 2)
        second = access._replace(address=(*access.address, add("X0", "X0", size // 2)), into=halves[1])
        return [access._replace(into=halves[0]), second]

    def _indexed(self, access: Access, line: Line, place: int) -> Access:
        opcode, operands = cast(Instruction, line.instruction)
        index = self._registers[str(operands[place])]
        if index.root.startswith("Z"):
            return access._replace(offset=index.root)
        if opcode.name.endswith(("roW", "roX")):
            is_signed, is_scaled = operands[place + 1 :]
            shift = ((opcode.memory_bytes or 8).bit_length() - 1) * bool(is_scaled)
        else:
            is_signed, shift = False, max(_ELEMENT_SHIFTS.find(opcode.mnemonic[-1]), 0)
        if index.bits == 64:
            name, extension = "ADDXrx64", _UXTX
        else:
            name, extension = "ADDXrx", _SXTW if is_signed else _UXTW
        total = op(name, "X0", access.registers[0], index.name, extension << 3 | shift)
        return access._replace(address=(total,), registers=(*access.registers, index.root))

    def _offset(self, line: Line, step: int, steps: int) -> list[Instruction]:
        if step:
            name, (pages, rest) = "ADDXri" if steps > 0 else "SUBXri", divmod(abs(step * steps), _PAGE)
            return [op(name, "X0", "X0", pages, 12), op(name, "X0", "X0", rest, 0)]
        # It counts vectors, or eighths of one for a predicate. Narrow elements take less, and so lie nearer.
        opcode, operands = cast(Instruction, line.instruction)
        parts = len(self._registers[operands[0]].parts or "z") if isinstance(operands[0], str) else 1
        one = op("ADDPL_XXI" if "_PXI" in opcode.name else "ADDVL_XXI", "X0", "X0", 1 if steps > 0 else -1)
        return [one] * abs(steps * parts)

    def can_trace(self, instruction: Instruction) -> bool:
        opcode, operands = instruction
        if opcode.name == "MSR":
            return operands[0] != TPIDR
        has_vector_base = any(
            each.role == "base" and each.register_class == "ZPR" for each in opcode.operands
        )
        return super().can_trace(instruction) and not (has_vector_base and "prf" not in opcode.mnemonic)

    def is_volatile(self, instruction: Instruction) -> bool:
        if instruction.opcode.name == "MRS":
            return instruction.operands[1] not in (TPIDR, *SETTABLE.values())
        return super().is_volatile(instruction)

    def thread_register(self, instruction: Instruction) -> str | None:
        return (
            THREAD_POINTER if instruction.opcode.name == "MRS" and instruction.operands[1] == TPIDR else None
        )

    def reference(self, line: Line, offset: int) -> Reference | None:
        opcode, operands = cast(Instruction, line.instruction)
        if not opcode.operands or opcode.operands[-1].kind != "pcrel":
            return None
        distance = cast(int, operands[-1])
        if opcode.name == "ADRP":
            return Reference(distance * _PAGE, 0, _PAGE)
        return Reference(offset + distance * (1 if opcode.name == "ADR" else WORD), opcode.memory_bytes)

    def relocator(self, line: Line) -> Callable[[int, int], bytes]:
        opcode, operands = cast(Instruction, line.instruction)
        unit = {"ADRP": _PAGE, "ADR": 1}.get(opcode.name, WORD)
        return lambda target, address: self._encode(
            op(opcode.name, *operands[:-1], target // unit - address // unit)
        )

    def store(self, size: int) -> Instruction:
        return op(f"STR{_STORES[size]}ui", "X1" if size == 8 else "W1", "X0", 0)

    def routines(self) -> tuple[bytes, int]:
        """They have the address in X0 and the shared words in X1, and the guard has saved X0 to X3."""
        log = [op("LDRXui", "X2", "X1", 0), op("STRXpost", "X2", "X0", "X2", 8), op("STRXui", "X2", "X1", 0)]
        search = [
            op("LDPXpost", "X1", "X2", "X3", "X1", 2),
            op("CBNZX", "X2", 2),
            op("BRK", 0),
            op("SUBXrs", "X2", "X0", "X2", 0),
            # The top bit of the one but not of the other says that 0 <= X2 < X3, and the flags stay.
            op("SUBXrs", "X3", "X2", "X3", 0),
            op("BICXrs", "X3", "X3", "X2", 0),
        ]
        search.append(op("TBZX", "X3", 63, -len(search)))
        checker = self._encode(*log, add("X1", "X1", RANGES.start - NEXT_ENTRY), *search, op("RET", "LR"))
        return checker + self._encode(*log, op("RET", "LR")), len(checker)

    def guard(self, access: Access, target: int | None, spare: str | None) -> bytes:
        saved = list(enumerate(("X0", "X1", "X2", "X3", "LR"), (SAVED - NEXT_ENTRY) // 8))
        routine = CHECKER if access.loads or access.stores else LOGGER
        return self._encode(
            *[op("STRXui", name, spare, word) for word, name in saved],
            *(access.address if target is None else move("X0", target)),
            add("X1", str(spare)),
            op("LDRXui", "LR", "X1", (routine - NEXT_ENTRY) // 8),
            op("BLR", "LR"),
            *move(str(spare), NEXT_ENTRY),
            *[op("LDRXui", name, spare, word) for word, name in saved],
        )

    def count_down(self, counter: str, body_size: int) -> bytes:
        return self._encode(add(counter, counter, -1), op("CBNZX", counter, -body_size // WORD - 1))
