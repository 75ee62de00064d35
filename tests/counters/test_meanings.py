"""What the events of a user's table, or of a model file's, are taken to count."""

import pytest

from pyexegesis.api.counters import counters
from pyexegesis.counters.events import Claim
from pyexegesis.counters.lookup import Catalogue
from pyexegesis.counters.tables import load_tables
from pyexegesis.errors import InputError


@pytest.fixture
def table(tmp_path):
    def write(cpu, lines):
        path = tmp_path / "own.toml"
        path.write_text(f'target = "X86"\n[counters.Own]\ncpus = ["{cpu}"]\ncycles = "cycles"\n{lines}\n')
        return path

    return write


def claims(path, cpu):
    return Catalogue(path).for_cpu(cpu, "x86_64", is_host=True).claims


def test_a_table_describes_its_events(table):
    path = table(
        "skylake",
        """definitions = "our notes"
issue = { SKLPort23 = "r4a1 + r8a1", SKLDivider = "r114" }
events.r4a1 = { counts = "executed-uops", ports = [2] }
events.r8a1 = { counts = "executed-uops", ports = [3] }
events.r114 = { counts = "busy-cycles", omits = "square roots" }""",
    )
    assert claims(path, "skylake") == {
        "SKLPort23": Claim("executed-uops", (2, 3), True),
        "SKLDivider": Claim("busy-cycles"),
    }
    described = counters("skylake", tables=path)["events"]["r114"]
    assert (described["omits"], described["source"]) == ("square roots", "our notes")


def test_a_bundled_event_counts_the_same_in_any_table_unless_it_is_encoded_anew(table):
    lines = 'issue.Zn3Int = "OPS_TYPE_DISPATCHED_FROM_DECODER:int_disp_retire_mode"'
    assert claims(table("znver3", lines), "znver3") == {"Zn3Int": Claim("integer-ops")}
    lines += '\nencodings."OPS_TYPE_DISPATCHED_FROM_DECODER:int_disp_retire_mode" = 0x1234'
    assert claims(table("znver3", lines), "znver3")["Zn3Int"].counts == "executed-uops"


def test_numbered_ports_are_not_mixed_with_those_that_a_model_lends(table):
    found = claims(
        table("skylake", 'issue = { SKLPort0 = "uops_dispatched_port:port_0", SKLPort01 = "r3a1" }'),
        "skylake",
    )
    assert not any(claim.is_numbered for claim in found.values())
    assert {*found["SKLPort0"].ports} < {*found["SKLPort01"].ports}


def test_llvms_loads_of_zen_are_completed_in_a_model_file_but_not_in_a_users_table(table):
    path = table("znver3", 'issue.Zn3Load = "ls_dispatch:ld_dispatch"')
    assert claims(path, "znver3") == {"Zn3Load": Claim("pure-loads")}
    of_model, catalogue = load_tables(path), Catalogue()
    of_model.resources = {"znver3": ["Zn3Load"]}
    catalogue.custom.append(of_model)
    assert catalogue.for_cpu("znver3", "x86_64").claims == {"Zn3Load": Claim("pure-loads + load-stores")}


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ('{ counts = "executed_uops" }', "did you mean executed-uops"),
        ("{ ports = [1] }", "needs `counts`"),
        ('"cycles"', "must be a table"),
        ('{ counts = "executed-uops", port = 1 }', "did you mean ports"),
        ('{ counts = "executed-uops", ports = [1, 1] }', "different numbers from 0 to 35"),
        ('{ counts = "executed-uops", ports = [[0], "p1"] }', "different numbers from 0 to 35"),
        ('{ counts = "loads", ports = [2] }', "counted by port"),
    ],
)
def test_a_faulty_description_names_its_line(table, description, cause):
    with pytest.raises(InputError, match=f"own.toml:5: .*{cause}"):
        load_tables(table("skylake", f"events.r1 = {description}"))


def test_a_model_lends_only_the_ports_that_are_counted(table):
    found = claims(table("znver4", 'issue = { Zn4Load = "r129", Zn4Store = "r229" }'), "znver4")
    assert [claim.ports for claim in found.values()] == [(0, 1, 2), (3, 4)]
