"""Records and result files for tests."""

from pyexegesis.core.measurement import Measurement, Path

ADD = "ADD64rr RAX RAX RCX"


def measured(instruction, mode, value, cpu="skylake", **fields):
    fields = {"source": "clock", "bound": "exact", "status": "ok", "instructions": (instruction,), **fields}
    return Measurement(instruction.split()[0], mode, cpu, cpu, value=value, **fields)


def snippet(instructions, value, mode="latency", **fields):
    return measured("NOOP", mode, value, **fields)._replace(opcode=None, instructions=tuple(instructions))


def sample_records():
    paths = (
        Path(
            "op1",
            "op0",
            1.0,
            uncertainty=0.01,
            instruction=ADD,
            asm=("addq %rcx, %rax",),
            samples=(1.0, 1.01),
        ),
        Path("op2", "EFLAGS.CF", 2.5, "upper", instruction="ADD64rr RDX RDX RSI", helpers=("SETCCr",)),
    )
    return [
        measured(ADD, "latency", 1.0, paths=paths, samples=(1.0, 1.01), initial_values={"RAX": "0x2a"}),
        measured("ADD64ri8 RAX RAX i_0x-8", "latency", 1.02, validation={"instructions-retired": 1.0}),
        measured("IMUL64rr RAX RAX RCX", "inverse_throughput", 1.25, bound="upper", notes=('a "b", c',)),
        measured(
            ADD, "uops", 1.0, ports={"SKLPort0": 0.25, "SKLPort156": 0.75}, details={"uop_kind": "executed"}
        ),
        snippet([ADD, "IMUL64rr RAX RAX RCX"], 4.0),
        Measurement("HLT", "latency", "skylake", "skylake", "unsupported", "=privileged; 'really'"),
    ]


def foreign(instructions, mode="latency", cpu="skylake", info="Repeating", code="''", **values):
    """A document laid out as llvm-exegesis 22 writes it."""
    instructions = [instructions] if isinstance(instructions, str) else instructions
    lines = ["---", f"mode:            {mode}", "key:", "  instructions:"]
    lines += [f"    - '{instruction}'" for instruction in instructions]
    lines += ["  config:          ''", "  register_initial_values: []", f"cpu_name:        {cpu}"]
    lines += ["llvm_triple:     x86_64-pc-linux-gnu", "min_instructions: 10000", "measurements:"]
    lines += [
        f"  - {{ key: {key}, value: {value}, per_snippet_value: {value * len(instructions)}, "
        "validation_counters: {} }"
        for key, value in values.items()
    ]
    lines += ["error:           ''", f"info:            '{info}'", f"assembled_snippet: {code}", "...", ""]
    return "\n".join(lines)
