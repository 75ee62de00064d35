import pytest

from rehearsal import MACHINES, QUIET, SimulatedMachine
from rehearsal.fitting import fit_simulated

X86_OPCODES = """
    ADD64rr ADD64ri8 ADD64mi8 SUB64ri8 INC64r ADC64rr IMUL64rr IMUL64rm XOR32rr MOV64rr MOV32mr MOV8rr
    CMP64rr CMOV64rr POP64r PUSH64r JCC_1 POPCNT64rr DIVSDrr_Int ADDSDrr_Int MULSDrr_Int
    PADDDrr MOVAPSrr MOV64toPQIrr MOVPQIto64rr
"""
ARM_OPCODES = "ORRXrs ADDXrs MADDXrrr LDRXpost MOVZXi FMLAv4f32 ADDv4i32"


def _fitted(factory, name, opcodes):
    path = factory.mktemp("fit") / f"{name}.model"
    fit_simulated(SimulatedMachine(MACHINES[name], QUIET), opcodes.split(), path)
    return path


@pytest.fixture(scope="session")
def skylake(tmp_path_factory):
    return _fitted(tmp_path_factory, "skylake-sp", X86_OPCODES)


@pytest.fixture(scope="session")
def neoverse(tmp_path_factory):
    return _fitted(tmp_path_factory, "neoverse-v2", ARM_OPCODES)
