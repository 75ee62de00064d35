"""What is generated for AArch64 opcodes, on any host."""

import re

import pytest
from simulated_hardware import SimulatedHardware

from pyexegesis.api.measure import measure
from pyexegesis.arch import layout
from pyexegesis.arch.aarch64 import detection as aarch64
from pyexegesis.arch.aarch64.exceptions import _TABLE, special_case
from pyexegesis.code.generate.copies import Cut
from pyexegesis.counters.lookup import Catalogue
from pyexegesis.measure.meter import Samples
from pyexegesis.measure.session import Session, Settings
from pyexegesis.measure.tasks import OpcodeTask
from pyexegesis.model.processor import resolve
from pyexegesis.model.sequence import steady_state
from pyexegesis.tables import load_isa

CPU = "neoverse-v2"


def planned(mode, opcodes, cpu=CPU):
    return list(measure(mode, opcodes=opcodes, cpu=cpu, dry_run=True))


def test_c22_a_load_chases_a_pointer_to_itself():
    [record] = planned("latency", "LDRXui")
    assert [path.asm for path in record.paths if path.source == "op1.base"] == [record.asm]
    assert len(record.asm) == 2 and not record.helpers
    assert set(record.initial_values.values()) == {hex(layout.DATA)}
    assert f"[{layout.DATA:#x}]" in record.initial_values


def test_c23_what_traps_is_refused_or_signed_and_the_rest_goes_on():
    tags, authenticate, add = planned("inverse_throughput", "LDGM,AUTIA,ADDXrs")
    assert (tags.status, tags.reason) == ("unsupported", "privileged, so user code cannot run it")
    assert authenticate.asm[0] == authenticate.asm[1].replace("autia", "pacia")
    assert add.status == "planned"
    assert "must be signed" in planned("latency", "AUTIA")[0].reason


@pytest.mark.parametrize(
    ("cpu", "opcode", "reason"),
    [
        ("apple-m4", "ADD_ZZZ_S", "streaming mode"),
        ("apple-m4", "FMOPA_MPPZZ_S", "streaming mode"),
        ("neoverse-n1", "ADD_ZZZ_S", "lacks"),
        ("c1-ultra", "CPYFM", "one of three"),
        ("c1-ultra", "SETGP", "one of three"),
        (CPU, "MRS", "system register"),
        (CPU, "MOVPRFX_ZZ", "prefix"),
        (CPU, "STGi", "tagged memory"),
    ],
)
def test_what_needs_a_mode_is_refused_with_its_reason(cpu, opcode, reason):
    [record] = planned("inverse_throughput", opcode, cpu)
    assert record.status == "unsupported" and reason in record.reason


def test_every_opcode_of_any_extension_is_planned_or_refused():
    isa = load_isa("aarch64")
    processor = resolve(CPU)
    processor.features = frozenset(isa.features)
    session = Session(processor, Settings(dry_run=True), 0)
    # Opcodes of one mnemonic and one kind of operands are read alike.
    kinds = {(each.mnemonic, each.operands[:3]): each.name for each in map(isa.opcode, isa.opcode_names)}
    records = [session.run(OpcodeTask(name, "inverse_throughput")) for name in kinds.values()]
    assert [(record.opcode, record.reason) for record in records if record.status == "failed"] == []
    assert sum(record.status == "planned" for record in records) > 2000


def test_every_exception_applies_to_an_opcode():
    used = {id(special_case(name)) for name in load_isa("aarch64").opcode_names}
    assert [pattern for pattern, entry in _TABLE.items() if id(entry) not in used] == []


@pytest.mark.parametrize(
    ("opcode", "ending"),
    [
        ("ADDXrs", r"x\d+"),
        ("MOVZXi", "#4660"),
        ("MOVIv2d_ns", "#0x0000000000ffff"),
        ("UMOVvi32", r"\[3\]"),
        ("PTRUE_S", r"(all|\.s)"),
        ("DMB", "ish"),
    ],
)
def test_immediates_pick_the_general_case(opcode, ending):
    assert re.search(ending + "$", planned("inverse_throughput", opcode)[0].asm[0])


@pytest.mark.parametrize("opcode", ["LDADDX", "CASPX", "LDRXpost", "ST1Twov16b_POST", "STRXroX"])
def test_copies_without_a_displacement_have_addresses_of_their_own(snippets, opcode):
    built = snippets(CPU).copies(opcode, Cut.NEEDED)[0]
    addresses = [value for value in built.snippet.registers.values() if 0 <= value - layout.DATA < 2048]
    assert len(set(addresses)) == built.plan.copies > 4
    assert not built.helpers


def test_a_structure_load_is_chained_through_its_last_register(snippets):
    [(_, built)] = snippets(CPU).chains("LD4Fourv4s")
    last = built.instruction.operands[0].rpartition("_Q")[2]
    assert built.snippet.asm[1].endswith(f"d{last}")


class ModelMeter:
    """A core that does exactly what LLVM's model of it says."""

    source, events = "clock", ()

    def __init__(self, generator):
        self._generator = generator

    def rough_cycles(self, snippet, *sizes):
        return None

    rough_added = brief_cycles = rough_cycles

    def sample(self, snippet, repeats, count, events=(), expected=0):
        instructions = [line.instruction for line in snippet.lines]
        model, isa = self._generator.processor.model, self._generator.isa
        return Samples([steady_state(model, instructions, isa).cycles] * count)


@pytest.fixture(scope="module")
def simulated():
    session = Session(resolve(CPU), Settings(hardware=SimulatedHardware(ModelMeter, CPU)), 0)
    return lambda opcode, mode: session.run(OpcodeTask(opcode, mode))


@pytest.mark.parametrize(
    ("opcode", "value", "exact_paths"),
    [
        ("FMLAv4f32", 4, {("op1", "op0"): 2, ("op2", "op0"): 4, ("op3", "op0"): 4}),
        ("MADDXrrr", 2, {("op1", "op0"): 2, ("op2", "op0"): 2, ("op3", "op0"): 1}),
        ("LDRXpost", 4, {("op2.base", "op0"): 1, ("op2.base", "op1"): 4}),
        ("FADD_ZPmZ_S", 2, {("op2", "op0"): 2, ("op3", "op0"): 2}),
        ("SUBSXri", 1, {("op1", "op0"): 1, ("op1", "NZCV"): 1}),
        ("CSINCXr", 1, {("op1", "op0"): 1, ("op2", "op0"): 1, ("NZCV", "op0"): 1}),
        ("SDIVXr", 20, {("op1", "op0"): 20, ("op2", "op0"): 20}),
    ],
)
def test_the_experiments_recover_a_known_core_s_latencies(simulated, opcode, value, exact_paths):
    record = simulated(opcode, "latency")
    assert (record.value, record.bound) == (value, "exact")
    assert {
        (path.source, path.destination): path.value for path in record.paths if path.bound == "exact"
    } == exact_paths


def test_a_trip_between_register_files_is_only_a_bound(simulated):
    assert simulated("SCVTFUXDri", "latency").bound == "upper"


def test_four_pipes_of_a_four_cycle_destructive_form_are_filled(simulated):
    record = simulated("FMAD_ZPmZZ_S", "inverse_throughput")
    assert (record.value, record.bound) == (0.25, "exact")


def test_c24_an_unlisted_core_has_the_architectural_cycle_event():
    found = aarch64.identify(0x410FFFF0, [3, 0, 0])
    table = Catalogue().for_host(found)
    assert found.name is None and table.encodings[table.cycles].config == 0x11
