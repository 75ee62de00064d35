"""The AArch64 code that shows what instructions cost together."""

from pyexegesis.arch import layout
from pyexegesis.arch.aarch64.assembly import op
from pyexegesis.arch.core_probes import Fragment
from pyexegesis.arch.pipeline import LINE
from pyexegesis.arch.pipeline_probes import STORE_STEPS, PipelineProbes, Shape
from pyexegesis.isa import Instruction

_REGISTERS = {
    **dict.fromkeys(("X0", "X3", "X4", "X5", "Q0", "Q1"), 0),
    **dict.fromkeys(("X1", "X2"), layout.DATA),
}
_SHORT_SHIFT, _LONG_SHIFT = 2, 17


def _code(*instructions: Instruction) -> Fragment:
    return Fragment(instructions, _REGISTERS, bytes(4 * LINE))


def pipeline_probes() -> PipelineProbes:
    store, load = op("STRXui", "X0", "X1", 0), op("LDRXui", "X0", "X1", 0)
    scaled, unscaled = (_code(op("LDRXroX", "X0", "X1", "X0", 0, each)) for each in (1, 0))
    start, link = (op("EORXrs", "X0", source, "X1", 0) for source in ("X3", "X0"))
    return PipelineProbes(
        registers=_REGISTERS,
        start=start,
        link=link,
        other=op("EORXrs", "X4", "X3", "X1", 0),
        chains=[op("EORXrs", f"X{number}", f"X{number}", "X1", 0) for number in range(3, 13)],
        waiting={
            "integer": Fragment([start, link], _REGISTERS),
            "vector": Fragment([op("ADDv4i32", "Q0", source, "Q1") for source in ("Q1", "Q0")], _REGISTERS),
            "load": Fragment(
                [op("LDRXui", "X2", base, 0) for base in ("X1", "X2")],
                _REGISTERS,
                layout.DATA.to_bytes(8, "little"),
            ),
        },
        multiply=op("MADDXrrr", "X5", "X3", "X3", "XZR"),
        load=op("LDRXui", "X5", "X1", 0),
        store=op("STRXui", "X3", "X1", 2 * LINE // 8),
        next_stores={step: op("STRXui", "X3", "X1", (2 * LINE + step) // 8) for step in STORE_STEPS},
        reload=op("LDRXui", "X5", "X1", 2 * LINE // 8),
        vector_load=op("LDRQui", "Q0", "X1", LINE // 16),
        vector_store=op("STRQui", "Q1", "X1", 2 * LINE // 16),
        three_inputs="FMLAv4f32",
        split_load=op("LDURXi", "X5", "X1", LINE - 4),
        split_store=op("STURXi", "X3", "X1", LINE - 4),
        vector_move=op("ORRv16i8", "Q0", "Q1", "Q1"),
        by_length={},
        shapes={
            "shifted_add": _shifted(_SHORT_SHIFT),
            "far_shifted_add": _shifted(_LONG_SHIFT),
            "scaled_load": Shape(scaled, unscaled),
        },
        rebased=_code(store, op("LDRXui", "X0", "X2", 0)),
        update=None,
        blocked=_code(op("STRWui", "W3", "X1", 0), load),
        locked=None,
    )


def _shifted(shift: int) -> Shape:
    chain, plain = (_code(op("ADDXrs", "X0", "X3", "X0", each)) for each in (shift, 0))
    return Shape(chain, plain, [op("ADDXrs", "X0", "X3", "X1", shift)])
