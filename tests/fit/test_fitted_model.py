"""A fitted model: against the simulated core that it is of, and with facts that other cores have."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.analysis.explanation import explanation
from pyexegesis.analysis.judge import judge
from pyexegesis.analysis.measured.latencies import LatencyFitter
from pyexegesis.api.predict import predict
from pyexegesis.arch import load_arch
from pyexegesis.code.listing import read_listing
from pyexegesis.code.source import Source
from pyexegesis.core.observation import Observation, ObservedPath
from pyexegesis.formats.measurements import measurement_of
from pyexegesis.isa import Instruction
from pyexegesis.model.addresses import Addresses
from pyexegesis.model.dataflow import operations_of
from pyexegesis.model.fitted import FittedModel
from pyexegesis.model.models import load_models
from pyexegesis.model.predicates import with_prefixes
from pyexegesis.model.processor import resolve
from pyexegesis.model.sequence import steady_state
from pyexegesis.model.timed_operations import THIRD_INPUTS
from pyexegesis.model.types import ModelData
from pyexegesis.report.measurements import measurements_table
from pyexegesis.tables import load_isa
from rehearsal import MACHINES, QUIET, SimulatedMachine
from rehearsal.fitting import fit_simulated
from rehearsal.loops import Loops

X86 = load_isa("x86_64")
CHAIN = "add $-5, %rax; imul 8(%rdi), %rax"


def lines_of(text, arch="x86_64"):
    return read_listing(Source(text), arch)


def model_of(path, **parameters):
    """With these facts in place of its own."""
    models = load_models(None, path)
    own = models.model(next(iter(models.cpus)))
    changed = {name: each if isinstance(each, dict) else {"value": each} for name, each in parameters.items()}
    facts = {**own.facts, "parameter": {**own.facts["parameter"], **changed}}
    return FittedModel(ModelData(own.machine, own.rules), own.arch, facts, own.timing)


def steady(model, text):
    lines = lines_of(text, model.arch)
    instructions = [with_prefixes(line.instruction, line.prefixes) for line in lines]
    return steady_state(model, instructions, load_isa(model.arch))


X86_BLOCKS = {
    CHAIN: "dependency chain through RAX",
    "imul %rax, %rax; xor %eax, %eax": "resource",
    "imul %rax, %rax; mov %bl, %al": "dependency chain",
    "imul %rax, %rbx; mov %rbx, %rax; imul %rax, %rax; mov %rax, %rbx": "dependency chain",
    "imul %rax, %rax; cmp %rax, %rbx; inc %rcx; cmovb %rbx, %rax": "dependency chain",
    "mov %rax, (%rdi); mov (%rdi), %rax; imul %rax, %rax": "dependency chain through memory",
    "mov %rax, (%rdi); mov 8(%rdi), %rax; imul %rax, %rax": "",
    "mov %rax, (%rdi); add $8, %rdi; mov -16(%rdi), %rax; imul %rax, %rax": "dependency chain through memory",
    "addq $1, (%rdi)": "dependency chain through memory",
    "movq %rax, %xmm0; movq %xmm0, %rax": "dependency chain",
    "paddd %xmm1, %xmm0; mulsd %xmm1, %xmm0": "dependency chain",
    "movaps %xmm1, %xmm0; divsd %xmm2, %xmm0": "unit behind",
    "mov (%rdi), %rax; mov 8(%rdi), %rbx; mov 16(%rdi), %rcx": "resource",
}
ARM_BLOCKS = {
    "mul x1, x0, x0; mov x0, x1": "dependency chain",
    "mul x1, x0, x0; orr x0, x2, x1": "dependency chain",
    "add x0, x1, x0, lsl #17": "dependency chain",
    "ldr x0, [x1], #8": "dependency chain through X1",
    "mov x0, x1; mov x2, #0": "issue width",
}


@pytest.mark.parametrize(("text", "cause"), [*X86_BLOCKS.items(), *ARM_BLOCKS.items()])
def test_it_predicts_the_core_that_it_was_fitted_to(request, text, cause):
    fixture, name = ("skylake", "skylake-sp") if text in X86_BLOCKS else ("neoverse", "neoverse-v2")
    model = model_of(request.getfixturevalue(fixture))
    truth = Loops(MACHINES[name]).block_cycles(b"".join(line.code for line in lines_of(text, model.arch)))
    found = steady(model, text)
    assert found.cycles == pytest.approx(truth, rel=0.05)
    assert found.bottleneck.startswith(cause) and not found.borrowed


def test_the_chain_is_given_link_by_link_and_is_not_llvm_mcas(skylake):
    found = steady(model_of(skylake), CHAIN)
    assert [(step["position"], step["cycles"], step["iterations"]) for step in found.chain] == [
        (1, 1, 0),
        (2, 3, 1),
    ]
    assert (found.cycles, found.next_cycles) == (4, 1) and found.next_bottleneck.startswith("resource p")
    assert predict(asm=CHAIN, cpu="znver4")[0]["sequence"]["cycles"] == 7


def test_an_opcode_that_was_not_measured_is_llvms_and_is_named(skylake):
    found = steady(model_of(skylake), "pmulld %xmm1, %xmm0; add %rax, %rbx")
    assert (found.cycles, found.borrowed, found.unmodelled) == (10, ("PMULLDrr",), ())


def test_a_load_that_moves_its_pointer_by_no_immediate_is_followed(neoverse):
    isa = load_isa("aarch64")
    code = list(map(isa.parse_instruction, ["STRXui X2 X0 i_0x0", "LDAPRXpost X0 X1 X0"]))
    assert steady_state(model_of(neoverse), code, isa).borrowed == ("LDAPRXpost",)


RENAMING = {"memory_renaming": 1, "reload_latency": 0, "predicted_reload_latency": 2}
DEPENDENT = {"value": 8, "distance": 9, "far": 0, "later_link": 0}
ASTRAY = {"value": 0, "alone": 8}
COMMIT = {"store_commit_bytes": {"value": 32.0, "write_cycles": 4, "reloaded_alone": 1}}
FACTS = [
    ("mov %rax, (%rdi); mov %rax, 24(%rdi)", COMMIT, 2),
    ("mov %rax, 24(%rdi); mov %rax, 32(%rdi)", COMMIT, 8),
    ("mov %rax, (%rdi); mov %rax, (%rsi); mov %rax, 8(%rdi); mov %rax, 8(%rsi)", COMMIT, 16),
    ("mov %rax, (%rdi); mov %rax, 8(%rdi); mov %rax, (%rsi); mov %rax, 8(%rsi)", COMMIT, 8),
    ("mov %rax, (%rdi); add $16, %rdi", COMMIT, 2),
    ("mov %rax, (%rdi); mov (%rdi), %rbx", COMMIT, 4),
    ("mov %eax, (%rdi); mov (%rdi), %rbx", {"blocked_load_cycles": 14}, 14),
    (
        "mov %eax, (%rdi); mov %eax, 8(%rdi); mov (%rdi), %rbx; mov 8(%rdi), %rcx",
        {"blocked_load_cycles": 14},
        14,
    ),
    (
        "mov %eax, (%rdi); mov (%rdi), %rbx; mov %eax, 8(%rdi); mov 8(%rdi), %rcx",
        {"blocked_load_cycles": 14},
        28,
    ),
    ("lock addq $1, (%rdi); lock addq $1, 8(%rdi)", {"locked_update": 20}, 40),
    ("add $8, %rsp; pop %rbx; pop %rbp", {"stack_engine": 1, "stack_sync_latency": 1}, 2),
    ("add $8, %rsp; push %rbx; pop %rbp; add %rax, %rbx", {"stack_engine": 1, "stack_sync_latency": 9}, 1),
    ("vmovups (%rdi), %xmm0; mov %rax, (%rsi)", {"vector_load_port_share": ASTRAY}, 4.5),
    ("vmovups (%rdi), %xmm0; " * 2 + "mov %rax, (%rsi)", {"vector_load_port_share": ASTRAY}, 1),
    ("mov 60(%rdi), %rax", {"split_load_cycles": 3}, 1.5),
    ("mov 52(%rdi), %rax", {"split_load_cycles": 3}, 0.5),
    ("lea 1(%rax,%rbx), %rax", {"three_part_lea_delay": {"value": 4, "index": 0}}, 5),
    ("lea 1(%rbx,%rax), %rax", {"three_part_lea_delay": {"value": 4, "index": 0}}, 1),
    ("cmp %rax, %rbx; cmovg %rbx, %rax", {"signed_cmov_delay": 1}, 3),
    ("mov %rax, %rbx", {"dense_code_width": {"value": 2, "cycles_for_8": 4, "cycles_for_32": 16}}, 0.5),
    ("movaps %xmm1, %xmm0", {"vector_dispatch_width": 2}, 0.5),
    ("1: cmp %rax, %rbx; jne 1b", {"taken_branches_per_cycle": 0.5}, 2),
    ("popcnt %rbx, %rax; xor %eax, %eax", {"multiply_slots": 9}, 2.25),
    ("cmp %rax, %rbx; mov %rbx, %rcx; add %rdx, %rcx; add %rcx, %rsi", {"dependent_slots": DEPENDENT}, 2.75),
    ("mov (%rdi), %rax" + "; mov (%rax), %rax" * 3, {"load_scheduler": 3}, 9.22),
]


@pytest.mark.parametrize(("text", "facts", "cycles"), FACTS)
def test_each_fact_sets_its_limit(skylake, text, facts, cycles):
    assert steady(model_of(skylake, **facts), text).cycles == pytest.approx(cycles, rel=0.03)


@pytest.mark.parametrize(("in_turn", "cycles"), [(0, 1), (3, 1.19)])
def test_sets_that_overlap_in_part_lose_what_the_core_loses(tmp_path, in_turn, cycles):
    core, path = replace(MACHINES["zen3"], deals_in_turn=in_turn), tmp_path / "core.model"
    text = "vmulps %xmm0, %xmm1, %xmm2; vpshufd $1, %xmm0, %xmm3; vpshufd $1, %xmm0, %xmm4"
    fit_simulated(SimulatedMachine(core, QUIET), ["VMULPSrr", "VPSHUFDri"], path)
    model, truth = model_of(path), Loops(core).block_cycles(b"".join(line.code for line in lines_of(text)))
    assert truth == pytest.approx(cycles, rel=0.03)
    assert steady(model, text).cycles == pytest.approx(truth, rel=0.03)


@pytest.mark.parametrize(
    ("text", "turns"),
    [
        ("fmla v0.4s, v1.4s, v2.4s; str q3, [x0]", 2),
        ("fmla v0.4s, v1.4s, v2.4s; fmla v4.4s, v1.4s, v2.4s; str q3, [x0]; str x1, [x0, #16]", 3),
        ("add v0.4s, v1.4s, v2.4s; str q3, [x0]", 1),
    ],
)
def test_third_inputs_take_turns_with_vector_stores(neoverse, text, turns):
    assert steady(model_of(neoverse, third_input_share=0.5), text).pressure[THIRD_INPUTS] == (turns + 1) / 4
    assert THIRD_INPUTS not in steady(model_of(neoverse), text).pressure


def test_what_a_mask_merges_with_is_no_third_input():
    unmasked = load_arch("x86_64").pipeline().unmasked
    names = ["VPADDDZrrk", "VPADDDZrrkz", "VFMADD231SSZrk_Int", "KANDWkk"]
    expected = ["VPADDDZrr", "VPADDDZrrkz", "VFMADD231SSZr_Int", "KANDWkk"]
    assert [unmasked(X86.opcode(name)).name for name in names] == expected


@pytest.mark.parametrize(
    ("load", "cycles"), [("(%rdi)", 3), ("(%rsi)", 5), ("%fs:(%rdi)", 8)], ids=["same", "predicted", "local"]
)
def test_a_renamed_load_takes_the_trip_of_its_kind(skylake, load, cycles):
    own = model_of(skylake, **RENAMING, store_forwarding=5)
    renaming = FittedModel(
        ModelData(own.machine, own.rules),
        own.arch,
        own.facts,
        lambda name: own.timing(name)._replace(renames=True),
    )
    store = load.replace("rsi", "rdi")
    assert (
        steady(renaming, f"mov %rdi, %rsi; mov %rax, {store}; mov {load}, %rax; imul %rax, %rax").cycles
        == cycles
    )


@given(st.integers(-3, 3), st.integers(-40, 40), st.booleans())
def test_a_load_finds_the_last_store_that_overlaps_it(skylake, steps, offset, loads_first):
    step = 8 * steps
    store = Instruction(X86.opcode("MOV64mr"), ("RDI", 1, None, 0, None, "RAX"))
    load = Instruction(X86.opcode("MOV64rm"), ("RBX", "RDI", 1, None, offset, None))
    code = [
        *((load, store) if loads_first else (store, load)),
        Instruction(X86.opcode("ADD64ri8"), ("RDI", "RDI", step)),
    ]
    operations = list(map(operations_of(load_models(None, skylake).model("skylake-avx512"), X86), code))
    forwards, *_ = Addresses(X86).follow(code, operations, [4] * 3, wants_stores=False)
    overlapping = [ago for ago in range(loads_first, 20) if abs(offset + ago * step) < 8]
    expected = [(ago, offset + ago * step == 0) for ago in overlapping[:1]]
    assert [(each.iterations, each.is_inside) for each in forwards] == expected


def table_of(value, models=None):
    lines = lines_of(CHAIN)
    seen = Observation(
        None, "inverse_throughput", "znver4", "x86_64", None, "ok", source="clock", value=value, name="chain"
    )
    seen = seen._replace(
        instructions=tuple(str(each.instruction) for each in lines), asm=tuple(each.text for each in lines)
    )
    record = measurement_of(judge(seen, resolve("znver4")))
    if models:
        record = record._replace(details={**record.details, "explanation": explanation(seen, models)})
    return measurements_table([record])


def test_only_a_model_that_has_the_measured_cycles_explains_them(skylake):
    assert "model's bottleneck: dependency chain" in table_of(7.0)
    unexplained = table_of(4.0)
    assert "bottleneck" not in unexplained and "pyexegesis model fit" in unexplained
    explained = table_of(4.0, load_models(None, skylake))
    assert "3  #2 imulq 8(%rdi), %rax  -> RAX" in explained and "the next limit: 1.00" in explained
    assert "model's bottleneck" not in explained and "model fit" not in explained
    missed = table_of(12.0, load_models(None, skylake))
    assert "the measured model gives 4.00" in missed and "bottleneck" not in missed


def test_a_renamed_store_adds_nothing_to_a_chain_though_its_loop_takes_a_cycle():
    path = ObservedPath(source="op5", destination="memory", value=1.05, bound="upper", instruction="MOV64mr")
    seen = Observation("MOV64mr", "latency", "znver4", "x86_64", None, "ok", paths=(path,))
    fitter = LatencyFitter([seen], resolve("znver4").model, X86, load=4, forwarding=6)
    fitted = fitter.fit(X86.opcode("MOV64mr"), {"memory": {"op5": 1}})
    assert fitted.renames and fitted.latencies == {"memory": {"op5": 0}}
