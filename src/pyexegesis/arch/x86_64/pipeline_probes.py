"""The x86-64 code that shows what instructions cost together."""

from itertools import pairwise

from pyexegesis.arch import layout
from pyexegesis.arch.core_probes import Fragment
from pyexegesis.arch.pipeline import LINE
from pyexegesis.arch.pipeline_probes import STORE_STEPS, PipelineProbes, Shape, StackProbes
from pyexegesis.arch.x86_64.assembly import IF_ZERO, absolute, at, op, part
from pyexegesis.isa import Instruction

_FAR = 256  # it takes four bytes, and such long code never waits for the front end
_HUGE = 1 << 20  # no renamer adds such a constant
_IF_ABOVE, _IF_GREATER = 7, 15
_LOCK = b"\xf0"
_REGISTERS = {
    **dict.fromkeys(("RAX", "RBX", "RCX", "RDX", "XMM0", "XMM1"), 0),
    **dict.fromkeys(("RDI", "RSI", "RSP"), layout.DATA),
}
_MOVED = ("RAX", "RCX", "RDX", "R8", "R9", "R10", "R11", "R12")  # enough chains to fill any core's ALUs


def _code(*instructions: Instruction) -> Fragment:
    return Fragment(instructions, _REGISTERS, bytes(2 * _FAR))


def _lea(result: str, base: str, scale: int = 1, index: str | None = None, offset: int = 0) -> Instruction:
    return op("LEA64r", result, base, scale, index, offset, None)


def pipeline_probes(features: frozenset[str]) -> PipelineProbes:
    vex = "V" * ("avx" in features)
    store, load = op("MOV64mr", *at("RDI"), "RAX"), op("MOV64rm", "RAX", *at("RDI"))
    start, link = op("MOV64ri32", "RAX", _HUGE), op("XOR64ri32", "RAX", "RAX", _HUGE)
    first_vector = op(vex + "PSHUFDri", "XMM0", "XMM1", 1)
    nop = {4: (None, 1), 5: ("RAX", 1), 7: (None, _FAR), 8: ("RAX", _FAR)}
    return PipelineProbes(
        registers=_REGISTERS,
        start=start,
        link=link,
        other=op("MOV64ri32", "R13", _HUGE),
        chains=[op("ADD64rr", name, name, "RBX") for name in _MOVED],
        waiting={
            "integer": Fragment([start, link], _REGISTERS),
            "vector": Fragment([first_vector, op(vex + "PANDrr", "XMM0", "XMM0", "XMM1")], _REGISTERS),
            "load": Fragment(
                [op("MOV64rm", "RSI", *at(base)) for base in ("RDI", "RSI")],
                _REGISTERS,
                layout.DATA.to_bytes(8, "little"),
            ),
        },
        multiply=op("IMUL64rri32", "RDX", "RBX", _FAR),
        load=op("MOV64rm", "RDX", *at("RDI", _FAR)),
        store=op("MOV64mr", *at("RDI", _FAR + 2 * LINE), "RBX"),
        next_stores={step: op("MOV64mr", *at("RDI", _FAR + 2 * LINE + step), "RBX") for step in STORE_STEPS},
        reload=op("MOV64rm", "RDX", *at("RDI", _FAR + 2 * LINE)),
        vector_load=op(vex + "MOVUPSrm", "XMM0", *at("RDI", _FAR + LINE)),
        vector_store=op(vex + "MOVUPSmr", *at("RDI", _FAR + 2 * LINE), "XMM1"),
        three_inputs="VFMADD231PSr",
        split_load=op("MOV64rm", "RDX", *at("RDI", _FAR - 4)),
        split_store=op("MOV64mr", *at("RDI", _FAR - 4), "RBX"),
        vector_move=op(vex + "MOVAPSrr", "XMM0", "XMM1"),
        by_length={
            1: op("NOOP"),
            2: op("MOV32rr", "EAX", "EBX"),
            3: op("MOV64rr", "RAX", "RBX"),
            **{size: op("NOOPL", "RAX", 1, index, offset, None) for size, (index, offset) in nop.items()},
        },
        shapes=_shapes(),
        rebased=_code(store, op("MOV64rm", "RAX", *at("RSI"))),
        update=_code(op("ADD64mi8", *absolute(layout.DATA), 1)),
        blocked=_code(op("MOV32mr", *at("RDI"), "EBX"), load),
        locked=(_LOCK, op("ADD64mi8", *at("RDI"), 1)),
        stack=_stack(),
    )


def _shapes() -> dict[str, Shape]:
    def lea(scale: int, offset: int) -> Shape:
        both = ((scale, offset), (1, 0))
        chain, plain = (_code(_lea("RAX", "RAX", s, "RBX", o)) for s, o in both)
        by_index, plain_index = (_code(_lea("RAX", "RBX", s, "RAX", o)) for s, o in both)
        return Shape(chain, plain, [_lea("RAX", "RDX", scale, "RBX", offset)], (by_index, plain_index))

    def load(scale: int, offset: int) -> Shape:
        both, back = ((scale, offset), (1, 0)), op("ADD64rr", "RDI", "RDI", "RAX")
        chain, plain = (_code(op("MOV64rm", "RAX", "RDI", s, "RBX", o, None), back) for s, o in both)
        by_index, plain_index = (_code(op("MOV64rm", "RAX", "RDI", s, "RAX", o, None)) for s, o in both)
        return Shape(chain, plain, (), (by_index, plain_index))

    def select(condition: int) -> Shape:
        chain, plain = (
            _code(compare, op("CMOV64rr", "RAX", "RAX", "RBX", each)) for each in (condition, IF_ZERO)
        )
        return Shape(chain, plain, [op("CMOV64rr", name, name, "RBX", condition) for name in _MOVED])

    def flag(condition: int) -> Shape:
        chain, plain = (_code(compare, op("SETCCr", "AL", each)) for each in (condition, IF_ZERO))
        return Shape(chain, plain, [op("SETCCr", part(name, 8), condition) for name in _MOVED])

    compare = op("CMP64rr", "RAX", "RBX")
    slow = op("IMUL64rr", "RAX", "RAX", "RAX")
    small, large = (_code(slow, op("ADD64ri32", "RAX", "RAX", each)) for each in (_FAR, _HUGE))
    around, further = (
        [op("MOV32rr", result, source) for source, result in pairwise(names)]
        for names in (("EAX", "EBX", "EAX"), ("EAX", "EBX", "ECX", "EAX"))
    )
    own, stack = op("MOV32rr", "EAX", "EAX"), op("MOV64rr", "RAX", "RSP")
    return {
        "three_part_lea": lea(1, _FAR),
        "scaled_lea": lea(2, 0),
        "relative_lea": Shape(_code(slow), _code(slow), [_lea("RAX", "RIP")]),
        "three_part_load": load(1, 8),
        "scaled_load": load(8, 0),
        "unsigned_cmov": select(_IF_ABOVE),
        "signed_cmov": select(_IF_GREATER),
        "unsigned_set": flag(_IF_ABOVE),
        "signed_set": flag(_IF_GREATER),
        "small_constant": Shape(small, large, [_lea("RAX", "RBX", offset=_FAR)]),
        "displaced_immediate": Shape(_code(slow), _code(slow), [op("CMP64mi8", *at("RDI", 8), 1)]),
        "self_move": Shape(_code(slow, own, *around), _code(slow, *further)),
        "stack_pointer_move": Shape(_code(slow), _code(slow), [stack]),
    }


def _stack() -> StackProbes:
    pop = op("POP64r", "RBX")
    uses = {"copy": op("MOV64rr", "RCX", "RSP"), "address": op("MOV64rm", "RCX", *at("RSP", LINE))}
    return StackProbes(
        _code(pop, op("SUB64ri8", "RSP", "RSP", 8)),
        {name: _code(pop, use, pop, op("SUB64ri8", "RSP", "RSP", 16)) for name, use in uses.items()},
    )
