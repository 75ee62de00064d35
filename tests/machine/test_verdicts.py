"""Facts beside what LLVM's models say."""

import pytest

from pyexegesis.analysis.judge import judge
from pyexegesis.arch import load_arch
from pyexegesis.core.observation import Observation
from pyexegesis.isa import ARCHES
from pyexegesis.measure.machine.tasks import fact_names
from pyexegesis.model.models import load_models
from pyexegesis.model.processor import resolve
from pyexegesis.tables import load_isa


def said(cpu, kind, name, value, bound="exact", instructions=()):
    processor = resolve(cpu)
    seen = Observation(name, kind, cpu, processor.arch, cpu, "ok", value=value, bound=bound)
    assessment = judge(seen._replace(instructions=instructions), processor).assessment
    return assessment.model, assessment.verdict


@pytest.mark.parametrize(
    ("cpu", "name", "value", "bound", "expected"),
    [
        ("znver4", "dispatch_width", 8, "exact", (6, "differs")),
        ("znver4", "reorder_buffer", 316, "exact", (320, "agrees")),
        ("skylake", "reorder_buffer", 224, "exact", (224, "agrees")),  # its retire unit gives no size
        ("znver4", "store_queue", 104, "exact", (64, "differs")),
        ("znver4", "vector_registers", 356, "lower", (192, "differs")),
        ("znver4", "integer_registers", 150, "lower", (224, "inconclusive")),
        ("znver4", "mask_registers", 50, "lower", (None, None)),
        ("haswell", "retire_width", 4, "exact", (None, None)),
        ("cortex-a53", "reorder_buffer", 8, "exact", (None, None)),
    ],
)
def test_a_parameter_is_judged_only_where_the_model_has_it(cpu, name, value, bound, expected):
    assert said(cpu, "parameter", name, value, bound) == expected


@pytest.mark.parametrize(
    ("cpu", "kind", "instruction", "model"),
    [
        ("znver3", "zero_idiom", "XOR32rr EAX EAX EAX", 1),
        ("znver3", "zero_idiom", "XOR8rr AL AL AL", 0),
        ("znver3", "dependency_breaker", "CMP64rr RAX RAX", 1),
        ("skylake", "dependency_breaker", "CMP64rr RAX RAX", 0),
        ("znver3", "eliminated_move", "MOV64rr RBX RAX", 1),
        ("btver2", "eliminated_move", "MOV64rr RBX RAX", 0),  # only a move of zero
        ("neoverse-v2", "eliminated_move", "ORRXrs X1 XZR X0 i_0x0", 1),
        ("cortex-a57", "zero_idiom", "MOVZXi X0 i_0x0 i_0x0", 0),
    ],
)
def test_an_idiom_is_the_models_by_a_predicate_or_by_a_class_that_takes_no_time(
    cpu, kind, instruction, model
):
    verdict = "agrees" if model else "differs"
    assert said(cpu, kind, instruction.split()[0], 1, instructions=(instruction,)) == (model, verdict)


@pytest.mark.parametrize(
    ("cpu", "pair", "model"),
    [
        ("skylake", "ADD64rr+JCC_1", 1),
        ("skylake", "ADD64rr+JCC_1(s)", 0),
        ("skylake", "DEC64r+JCC_1(b)", 0),
        ("znver4", "ADD64rr+JCC_1", 0),  # it has both features, and branchfusion comes first
        ("znver4", "CMP64rr+JCC_1(s)", 1),
        ("neoverse-v2", "AESErr+AESMCrr", 1),
        ("cortex-a53", "SUBSXrs+CSELXr", 0),
    ],
)
def test_fusion_is_what_the_tuning_features_say(cpu, pair, model):
    assert said(cpu, "fusion", pair, 1)[0] == model


def test_a_bypass_delay_that_a_model_lacks_differs():
    chain = ("VPADDDrr XMM0 XMM0 XMM1", "VMULPSrr XMM0 XMM0 XMM1")
    assert said("skylake", "bypass", "integer<->float_multiply", 2, instructions=chain) == (0, "differs")


def test_a_set_of_ports_is_held_against_the_resource_of_its_opcodes():
    related = {"port_map": "p012345:ANDN64rr p012:IMUL64rri8"}
    seen = Observation("IMUL64rri8", "port_set", "znver4", "x86_64", None, "ok", value=3, name="p012")
    assessment = judge(seen._replace(related=related), resolve("znver4")).assessment
    assert (assessment.model, assessment.verdict, assessment.notes) == (1, "differs", ("Zn4ALU1",))


@pytest.mark.parametrize("cpu", ["znver4", "btver2"])
def test_every_idiom_that_a_model_claims_is_tried(cpu):
    rules = load_models("x86_64").model(cpu).rules
    claimed = {
        name
        for name, rule in rules.items()
        if rule and (rule.zero_idioms or rule.dependency_breakers or rule.optimizable_move)
    }
    assert claimed and claimed <= set(fact_names("x86_64"))


@pytest.mark.parametrize("arch", ARCHES)
def test_every_feature_of_fusion_has_a_pair(arch):
    features = {name for name in load_isa(arch).features if "fus" in name}
    pairs = load_arch(arch).core_probes("", frozenset()).pairs.values()
    assert features == {name for pair in pairs for name in pair.features}
