"""Values that hold on Zen, on Intel's large cores since Haswell and on its small ones since Tremont.

A test that takes `large_core` speaks only of the first two.
"""

import math
import struct
from collections import Counter
from typing import NamedTuple

import pytest

from pyexegesis import host
from pyexegesis.api.measure import measure
from pyexegesis.arch import layout
from pyexegesis.arch.target import Probe, Unsupported
from pyexegesis.arch.x86_64.assembly import absolute, op
from pyexegesis.code.generate.copies import Cut
from pyexegesis.counters.tables import bundled_tables
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.session import Settings
from pyexegesis.measure.tasks import OpcodeTask

pytestmark = pytest.mark.timing


@pytest.fixture
def large_core(x86):
    found = host.detect()
    table = bundled_tables("x86_64").counters(found.name or "").table
    if "avx2" not in found.features or found.is_small_core or table in ("Gracemont", "Excavator"):
        pytest.skip("this host has neither a Zen core nor one of Intel's large ones since Haswell")


# Not IMUL64rr: Tremont takes longer over it, and LLVM's models of Zen 1 and 2 have a cycle too many.
@pytest.mark.parametrize(
    ("opcode", "cycles"), [("ADD64rr", 1), ("IMUL32rr", 3), ("SUB32rr", 1), ("CMP64rr", 1)]
)
def test_c12_latencies(measured, opcode, cycles):
    record = measured("latency", opcode)
    assert record.value == pytest.approx(cycles, rel=0.04)
    assert (record.bound, record.verdict in ("agrees", None)) == ("exact", True)
    assert 0 < record.uncertainty < 0.1 * cycles
    assert len(record.samples) >= 3


def test_c13_a_shift_count_is_not_slowed_by_how_it_was_set(measured, large_core):
    assert measured("latency", "SHLX64rr").value == pytest.approx(1, abs=0.1)


def test_two_fused_multiply_adds_a_cycle(measured, large_core):
    """Of 128 bits, since Zen 1 splits a wider one."""
    assert measured("inverse_throughput", "VFMADD231PSr").value == pytest.approx(0.5, rel=0.04)


def test_c8_stack_and_load(measured):
    assert measured("inverse_throughput", "PUSH64r").value < 1.1
    assert measured("inverse_throughput", "POP64r").value < 1.1
    assert 2.8 < measured("latency", "MOV64rm").paths[0].value < 5.2


def test_c9_a_move_is_eliminated_or_takes_a_cycle(measured):
    record = measured("latency", "MOV64rr")
    assert record.value < (0.5 if record.cpu.startswith("znver") else 1.05)


@pytest.mark.parametrize("opcode", ["DIV32r", "IDIV64r", "DIVSDrr", "SQRTSDr"])
def test_c10_dividers_have_a_fast_and_a_slow_case(measured, opcode):
    record = measured("latency", opcode)
    paths = [path for path in record.paths if path.kind != "false_dependency"]
    fast, slow = (max(path.value for path in paths if path.case == case) for case in ("fast", "slow"))
    assert 5 < fast < 1.05 * slow
    assert record.value == slow
    assert any(int(value, 16) for name, value in record.initial_values.items() if name != "MXCSR")
    throughput = measured("inverse_throughput", opcode)
    assert throughput.value == throughput.details["cases"]["slow"] < 1.05 * slow


class LastResults(NamedTuple):
    """Runs each chain of an opcode for long, and notes the double that it ends with."""

    opcode: str
    mode: str = "latency"
    describe = OpcodeTask.describe

    def run(self, session):
        generator, results = session.generator, []
        opcode = generator.isa.opcode(self.opcode)
        for chain in generator.chains(generator.usages(opcode)[0]).found:
            built = generator.build(chain.plan, opcode)
            keep = generator.line(op("MOVSDmr", *absolute(layout.DATA + 4096), built.instruction.operands[0]))
            loop = session.runner.load(built.snippet._replace(lines=(*built.snippet.lines, keep)), 50)
            session.runner.run([(loop.entry, 200)], Probe())
            results += struct.unpack("d", session.runner.read(layout.DATA + 4096, 8))
        return self.describe(session)._replace(status="unsupported", samples=tuple(results))


@pytest.mark.parametrize("opcode", ["DIVSDrr", "DIVSDrm", "DIVPDrr", "SQRTSDr"])
def test_c10_quotients_stay_normal_and_keep_a_long_fraction(x86, opcode):
    with Executor(Settings(), warn=lambda _: None) as executor:
        [record] = executor.run([LastResults(opcode)])
    assert record.samples
    assert all(0.25 < result < 4 and math.frexp(result)[0] != 0.5 for result in record.samples)


class X87Exceptions(NamedTuple):
    """Runs every x87 snippet, and notes those that raise an exception other than an inexact result."""

    opcode: None = None
    mode: str = "latency"
    describe = OpcodeTask.describe

    def run(self, session):
        generator, ran, raised = session.generator, 0, []
        keep = generator.line(op("FNSTSWm", *absolute(layout.DATA + 4096)))
        for opcode in map(generator.isa.opcode, generator.isa.opcode_names):
            try:
                usages = generator.usages(opcode) if opcode.mnemonic.startswith("f") else ()
            except Unsupported:
                continue
            for usage in usages:
                plans = [chain.plan for chain in generator.chains(usage).found]
                for plan in [*plans, *[generator.copies(usage, cut) for cut in Cut]]:
                    snippet = generator.build(plan, opcode).snippet
                    loop = session.runner.load(snippet._replace(lines=(*snippet.lines, keep)), 1)
                    session.runner.run([(loop.entry, 5000 // plan.copies)], Probe())
                    ran += 1
                    if session.runner.read(layout.DATA + 4096, 1)[0] & 0x5F:
                        raised.append(snippet.asm[0])
        return self.describe(session)._replace(status="unsupported", samples=(ran,), notes=tuple(raised))


def test_c10_x87_values_stay_finite_and_normal(x86):
    """An Intel core takes hundreds of cycles over a NaN, a denormal or an empty register."""
    with Executor(Settings(), warn=lambda _: None) as executor:
        [record] = executor.run([X87Exceptions()])
    assert record.samples[0] > 400
    assert record.notes == ()


@pytest.mark.parametrize("opcode", ["REP_MOVSB_64", "VGATHERQPDZrm"])
def test_no_path_through_microcode_is_said_to_take_no_time(measured, opcode):
    assert all(path.value > 0.6 for path in measured("latency", opcode).paths if path.bound == "exact")


def test_c11_add_with_carry_is_not_held_to_its_latency(measured, large_core):
    record = measured("inverse_throughput", "ADC64rr")
    assert record.value < 0.8 or record.cpu == "haswell"
    assert record.helpers == ("XOR32rr",) or record.value > 0.8


def test_a_trip_between_register_files_is_only_a_bound(measured):
    record = measured("latency", "MOVPQIto64rr")
    assert (record.bound, record.helpers) == ("upper", ("MOV64toPQIrr",))
    assert 1 <= record.value < 15


def test_helpers_are_taken_off_an_address_chain(measured):
    paths = {(path.source, path.destination): path for path in measured("latency", "ADD64rm").paths}
    assert paths["op1", "op0"].value == pytest.approx(1, abs=0.05)
    assert 3.8 < paths["op2.base", "op0"].value < 7.2
    assert paths["memory", "op0"].bound == "upper"


def failures(records):
    """All but those where a neighbour kept the meter from giving any sample."""
    failed = [(record.opcode, record.reason) for record in records if record.status == "failed"]
    return [(opcode, reason) for opcode, reason in failed if "clock rate kept changing" not in reason]


def test_every_opcode_has_a_record_and_none_faults(x86):
    run = measure("inverse_throughput", all_opcodes=True, jobs=0, warn=lambda _: None)
    records = list(run)
    assert len(records) == run.total > 22000
    assert failures(records) == []
    assert all(record.reason for record in records if record.status != "ok")
    assert all(record.value > 0.05 for record in records if record.status == "ok")
    assert Counter(record.status for record in records)["unsupported"] < len(records) - 2000


def test_no_chain_faults(x86):
    records = list(measure("latency", all_opcodes=True, jobs=0, warn=lambda _: None))
    assert failures(records) == []
    assert sum(record.status == "ok" for record in records) > 2000
