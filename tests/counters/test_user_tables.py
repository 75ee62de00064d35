import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.api.counters import counters, list_counters
from pyexegesis.api.model import import_model
from pyexegesis.counters.events import VALIDATION_KINDS
from pyexegesis.counters.lookup import Catalogue
from pyexegesis.counters.tables import load_tables
from pyexegesis.errors import InputError
from pyexegesis.host import topology
from pyexegesis.measure.hardware import Hardware

TBLGEN = ["llvm-tblgen-22", "-I/usr/include/llvm-22"]
TOY = """include "llvm/Target/TargetPfmCounters.td"
class Target;
def Toy : Target;
def Plain : ProcPfmCounters;
def Core10 : ProcPfmCounters {
  let CycleCounter = PfmCounter<"cycles">;
  let UopsCounter = PfmCounter<"Uops:any">;
  let IssueCounters = [PfmIssueCounter<"P1", "r2a1 + r4a1">,
                       PfmIssueCounter<"P0", "r1a1">];
  let ValidationCounters = [PfmValidationCounter<BranchPredictionMiss, "branch-misses">,
                            PfmValidationCounter<InstructionRetired, "instructions">];
}
def Core9 : ProcPfmCounters {
  let CycleCounter = PfmCounter<"cycles">;
  let IssueCounters = [PfmIssueCounter<"Q", "r1a1">];
}
def Unbound : ProcPfmCounters { let UopsCounter = PfmCounter<"unused">; }
def : PfmCountersBinding<"toy9", Core9>;
def : PfmCountersBinding<"toy10", Core10>;
def : PfmCountersBinding<"Zed", Core10>;
def : PfmCountersDefaultBinding<Plain>;
"""
TOML = """target = "X86"
[counters.Base]
cycles = "cycles_not_in_halt"
issue = { Load = "mine", Store = "r229" }
encodings.mine = { config = 0x129, config1 = 5 }

[counters.Lab]
inherits = "Base"
cpus = ["znver3"]
resource_prefix = "Zn3"
uops = "nobody_knows"

[counters.Lab.issue]
Store = ""
Int = "task-clock"
"""


def written(directory, name, text):
    (directory / name).write_text(text, newline="")
    return directory / name


def as_cpp(emitted):
    """The facts in -gen-exegesis's output, in its order."""
    facts = [f'"{name}", // {number}' for number, name in enumerate(emitted["names"])]
    facts += [f'[{counter}], "{resource}"' for counter, resource, _ in emitted["issue"]]
    for table in emitted["tables"]:
        facts += [
            f"{VALIDATION_KINDS[kind]}, ToyPfmCounterNames[{name}]" for kind, name in table["validation"]
        ]
        facts.append(f"Toy{table['name']} =")
        for key, word in ("cycles", "cycle"), ("uops", "uops"):
            facts.append(f"No {word}" if table[key] is None else f"[{table[key]}],  // {word.title()}")
        facts.append("+ {}, {}".format(*table["issue"]) if table["issue"][1] else "No issue")
    return facts + [f'"{cpu}", &Toy{emitted["tables"][index]["name"]}' for cpu, index in emitted["bindings"]]


@pytest.mark.parametrize("as_json", [False, True])
def test_tablegen_tables_equal_gen_exegesis(as_json, tmp_path):
    source = written(tmp_path, "toy.td", TOY)
    cpp = subprocess.check_output([*TBLGEN, "-gen-exegesis", source], text=True)
    if as_json:
        source = written(
            tmp_path, "toy.json", subprocess.check_output([*TBLGEN, "--dump-json", source], text=True)
        )
    pattern = (
        r'".*", // \d+|\[\d+\], "\w+"|\w+, ToyPfmCounterNames\[\d+\]|(?<=Info )Toy\w+ ='
        r'|No (?:cycle|uops|issue)|\[\d+\],  // \w+|\+ \d+, \d+|"\w*", &\w+'
    )
    assert as_cpp(load_tables(source).emitted) == re.findall(pattern, cpp)
    record = counters("toy10", tables=source)
    assert record["issue"] == {"P1": "r2a1 + r4a1", "P0": "r1a1"}
    assert list(record["validation"]) == ["instructions-retired", "branch-prediction-misses"]
    assert [each["cpu"] for each in list_counters(tables=source)] == ["Zed", "toy10", "toy9"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"P0"', '""', "toy.td:9: empty resource name"),
        ('"P0"', '"P1"', "toy.td:9: duplicate resource name P1"),
        ('"Q", "r1a1"', '"Q", ""', "toy.td:15: .*lacks an event"),
        ("def Toy : Target;", "", r"toy.td:\d+: .*no target"),
        ("def Plain", "def Toy2 : Target; def Plain", "toy.td:4: several targets"),
    ],
)
def test_what_tblgen_refuses_is_refused(old, new, cause, tmp_path):
    source = written(tmp_path, "toy.td", TOY.replace(old, new))
    assert subprocess.run([*TBLGEN, "-gen-exegesis", source], capture_output=True).returncode
    with pytest.raises(InputError, match=cause):
        load_tables(source)


def test_a_target_with_models(tmp_path):
    source = written(
        tmp_path,
        "whole.td",
        """include "llvm/Target/Target.td"
        def ToyInstrs : InstrInfo;
        def Toy : Target { let InstructionSet = ToyInstrs; }
        def M : SchedMachineModel { let CompleteModel = 0; }
        let SchedModel = M in { def P0 : ProcResource<1>; def P1 : ProcResource<1>; }
        let SchedModel = M in def P01 : ProcResGroup<[P0, P1]>;
        foreach cpu = ["good", "bad"] in def : ProcessorModel<cpu, M, []>;
        def Good : ProcPfmCounters { let IssueCounters = [PfmIssueCounter<"P01", "r1">]; }
        def Bad : ProcPfmCounters { let IssueCounters = [PfmIssueCounter<"P2", "r1">]; }
        def : PfmCountersBinding<"good", Good>;
        def : PfmCountersBinding<"bad", Bad>;
        """,
    )
    with pytest.raises(InputError, match=r"whole.td:9: the model of bad lacks .*'P2'"):
        list(list_counters(tables=source))
    import_model(tmp_path / "toy.model", source)
    assert counters("good", model=tmp_path / "toy.model")["issue"] == {"P01": "r1"}
    bad = counters("bad", model=tmp_path / "toy.model")
    assert not bad["issue"] and "P2" in bad["notes"][0]


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_toml_inherits_and_borrows_bundled_encodings(saved, tmp_path):
    path = written(tmp_path, "lab.toml", saved(TOML))
    record = counters("ZNVER3", tables=path)
    assert record["issue"] == {"Zn3Load": "mine", "Zn3Int": "task-clock"}
    assert {
        event: each and (each["config"], each["config1"]) for event, each in record["encodings"].items()
    } == {
        "cycles_not_in_halt": ("0x76", "0x0"),
        "nobody_knows": None,
        "mine": ("0x129", "0x5"),
        "task-clock": ("0x1", "0x0"),
    }
    assert counters("haswell", tables=path)["table"] == "Haswell"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('Int = "task-clock"', '"" = "cs"', ":15: empty resource name"),
        (
            'Int = "task-clock"',
            'Int = "a"\nInt = "b"',
            r":16: duplicate resource name Int \(first on line 15",
        ),
        ("Int =", "FPU =", ":15: the model of znver3 lacks .*Zn3FPU"),
        ('"task-clock"', '"task-clock +"', ":15: .*lacks an event"),
        ('"task-clock"', "3", ":15: 'Int' must be a string"),
        ('target = "X86"', "", r":\d+: .*no target"),
        ('"X86"', '["X86", "ARM"]', ":1: several targets"),
        ('"X86"', '"X86"\ntarget = "ARM"', ":2: several targets"),
        ('"X86"', '"X86"\nformat = 2', ":2: this release reads format 1"),
        ('"Base"', '"Lab"', ":8: Lab inherits from itself"),
        ('"Base"', '"Bass"', ":8: unknown table .*did you mean Base"),
        ("uops =", "uop =", ":11: unknown key .*did you mean uops"),
        ("uops =", "validation.l1d-misses =", ":11: unknown validation kind"),
        ('["znver3"]', '["znver3", "znver3"]', ":9: znver3 is already bound"),
        ('["znver3"]', "[]", ":1: no CPU is bound"),
        ("0x129", "-1", ":5: .*unsigned"),
        ("[counters.Lab]", "[counters.Lab", ":7: not valid TOML"),
    ],
)
def test_faulty_toml_is_named_by_line(old, new, cause, tmp_path):
    with pytest.raises(InputError, match="lab.toml" + cause):
        counters("znver3", tables=written(tmp_path, "lab.toml", TOML.replace(old, new)))


PIECES = re.findall(r'"[^"]*"|\w+|\W', TOML)
VALUES = ["[]", "{}", "1", "true", '""', "[1]", "[{a = 1}]", "1979-05-27", "1.5", "9" * 5000, "[[", "", "\0"]


@given(st.lists(st.tuples(st.integers(0, len(PIECES) - 1), st.sampled_from(PIECES + VALUES * 8)), max_size=2))
def test_mangled_toml_gives_a_table_or_a_clear_error(tmp_path_factory, edits):
    text = "".join(dict(edits).get(at, piece) for at, piece in enumerate(PIECES))
    try:
        record = counters("znver3", tables=written(tmp_path_factory.getbasetemp(), "fuzz.toml", text))
    except InputError as error:
        assert re.search(r"fuzz\.toml:\d+: ", str(error))
    else:
        assert record["cpu"] == "znver3"


@pytest.mark.parametrize(
    ("default", "warning"),
    [("", "lab.toml has no table for this host"), ('default = "Lab"', "no encoding is known for")],
)
def test_tables_that_cannot_be_used_give_a_warning(default, warning, tmp_path):
    text = default + "\n" + TOML.replace("znver3", "toy").replace("X86", "Any")
    assert (
        warning
        in Hardware().table_warnings(topology.default_core(), Catalogue(written(tmp_path, "lab.toml", text)))[
            0
        ]
    )


def test_faulty_tables_stop_a_measurement_with_either_meter(cli, tmp_path):
    path = written(tmp_path, "lab.toml", "target =")
    run = cli(
        "measure", "--mode", "latency", "--opcode", "ADD*", "--source", "clock", "--tables", path, expect=2
    )
    assert "lab.toml:1" in run.stderr
