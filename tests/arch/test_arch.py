"""What every instruction set must provide. A new one runs these by being in `ARCHES`."""

from pathlib import Path

import pytest

import pyexegesis.arch
from pyexegesis import host
from pyexegesis.arch import Arch, load_arch
from pyexegesis.arch.example import example_instruction
from pyexegesis.codec import load_codec
from pyexegesis.counters.tables import bundled_tables
from pyexegesis.errors import MeasurementError
from pyexegesis.isa import ARCHES
from pyexegesis.tables import load_isa

ROOT = Path(pyexegesis.arch.__file__).parent


def test_each_folder_is_listed():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(ARCHES)


@pytest.mark.parametrize("name", ARCHES)
def test_every_fact_is_given(name):
    """A type checker does not notice an attribute that a subclass leaves without a value."""
    assert [fact for fact in Arch.__annotations__ if not hasattr(load_arch(name), fact)] == []


@pytest.mark.parametrize("name", ARCHES)
def test_the_facts_fit_the_tables(name):
    arch, isa, codec = load_arch(name), load_isa(name), load_codec(name)
    assert arch.name == isa.arch == bundled_tables(name).arch == name
    target = arch.target(arch.baseline_cpu, isa.cpus[arch.baseline_cpu].features, codec.encode_all)
    assert target.one_cycle_chain.opcode.name == arch.register_add
    assert target.counter in isa.registers
    for opcode in (arch.register_add, arch.fused_opcode):
        example = example_instruction(isa.opcode(opcode), isa)
        assert codec.decode(codec.encode(example)).instruction == example


def test_a_host_of_another_instruction_set_is_not_taken_for_a_known_one(monkeypatch):
    monkeypatch.setattr(host, "ARCH", "riscv64")
    with pytest.raises(MeasurementError, match=r"riscv64\) is not Linux on .*look-ups work with --cpu"):
        host.detect()
