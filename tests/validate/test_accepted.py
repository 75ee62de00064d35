import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from validate.scripted import ScriptedMeasurer, night, states

from pyexegesis.analysis.assessment import Assessment, Expected, ExpectedPort
from pyexegesis.analysis.checks import Result
from pyexegesis.api.compare import compare
from pyexegesis.api.report import load_results, write_accepted
from pyexegesis.core.keys import Key
from pyexegesis.core.observation import Observation, ObservedPath
from pyexegesis.errors import InputError
from pyexegesis.validate import accepted as accepted_file
from pyexegesis.validate.accepted import read_accepted

ADD, IMUL, RATE = ("ADD64rr", "latency"), ("IMUL64rr", "latency"), ("IMUL64rr", "inverse_throughput")
KEY = Key("znver3", "IMUL64rr", "latency", "op1->op0")


def test_ci_passes_with_a_written_file_until_something_else_differs(tmp_path):
    file = tmp_path / "accepted.txt"
    write_accepted(night(tmp_path / "1.db", {IMUL: 5, RATE: 1.09, ADD: 1}), file)
    assert file.read_text().splitlines()[2:] == [
        "znver3 IMUL64rr inverse_throughput -  # measured 1.09, model 1.00, on the edge",
        "znver3 IMUL64rr latency op1->op0  # measured 5.00, model 3.00",
    ]
    passed = night(tmp_path / "2.db", {IMUL: 5, RATE: 1.12, ADD: 1}, accepted=file, fail_on="any")
    assert (passed.review.exit_code, set(states(passed).values())) == (0, {"accepted"})
    assert night(tmp_path / "3.db", {IMUL: 5, ADD: 2}, accepted=file, fail_on="any").review.exit_code == 1


def test_writing_again_keeps_comments_and_other_cpus_and_drops_what_is_corrected(db, tmp_path):
    file = tmp_path / "accepted.txt"
    kept = ["# reviewed", "znver4 ADD64rr latency op1->op0  # not ours", "znver3 IMUL* inverse_throughput"]
    file.write_text("\n".join([*kept, "znver3 ADD64rr latency op1->op0", ""]))
    write_accepted(night(db, {ADD: 1, RATE: 2, IMUL: 5}), file)
    assert file.read_text().splitlines() == [*kept, f"{' '.join(KEY)}  # measured 5.00, model 3.00"]


@pytest.mark.parametrize(
    ("text", "is_accepted"),
    [
        ("\ufeff\r\n  ZNVER3\timul64rr  Latency op1 -> op0 # why\r\n", True),
        ('cpu;opcode;mode;path\n"znver3";"IMUL64rr";"latency";""\n;;;', True),
        ("* IMUL?? * *\nznver* IMUL*rr latency *->op0", True),
        ("znver3 IMUL64rr latency op2->op0\nznver3 IMUL64 latency\nznver3 IMUL64rr uops", False),
        ("znver3 * latency -", False),
    ],
)
def test_lines_as_people_type_them(tmp_path, text, is_accepted):
    (tmp_path / "a").write_text(text)
    assert (KEY in read_accepted(tmp_path / "a")) == is_accepted


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("IMUL64rr latency", "cannot read 'imul64rr latency'"),
        ("znver3 IMUL64rr speed", "'speed' is none of"),
        ("znver3 IMUL64rr latency op1", "no path"),
        ("znver3 *a*a*a*a*a latency", "limit"),
        ("# pyexegesis accepted findings, format 2", "newer format"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    (tmp_path / "a").write_text(f"# fine\n{line}\n")
    with pytest.raises(InputError, match=f"a:2: .*{cause}"):
        read_accepted(tmp_path / "a")


@given(st.lists(st.sampled_from([*KEY, *" \n#*?[](\\|,-\0", "->", "port:", " latency "])).map("".join))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    file = tmp_path_factory.getbasetemp() / "fuzzed.txt"
    file.write_text(text)
    with contextlib.suppress(InputError):
        assert Key("skylake", "NOOP", "uops", "") not in read_accepted(file) or "*" in text


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        (
            "znver3 IMUL64r3 latency",
            "a:2: this accepts nothing: unknown opcode 'imul64r3'; did you mean IMUL64r",
        ),
        ("znver3 IMLU* latency", "a:2: this accepts nothing: unknown opcode 'imlu*'"),
        ("zenver3 IMUL64rr latency", "a:2: this accepts nothing: unknown CPU 'zenver3'; did you mean znver3"),
        ("zn3* IMUL64rr latency", "unknown CPU 'zn3*'"),
        ("znver3:avx9- IMUL64rr latency", "unknown CPU 'znver3:avx9-'"),
        ("znver4 IMUL64rr latency", "no accepted finding is for znver3; the file has znver4"),
        ("znver3 snippet-0123456789 latency\nznver4:avx2- ADD* *\nneoverse-v2 ADDXrs uops", None),
    ],
)
def test_a_line_that_can_match_nothing_gets_a_warning(db, tmp_path, line, warning):
    (tmp_path / "a").write_text(f"# fine\n{line}\n")
    measurer = ScriptedMeasurer({IMUL: 3})
    measurer.night(db, accepted=tmp_path / "a")
    load_results(db=db, accepted=tmp_path / "a", warn=measurer.warnings.append)
    compare(db, db, accepted=tmp_path / "a", warn=measurer.warnings.append)
    assert [warning in each for each in measurer.warnings] == [True] * 3 * bool(warning)


def test_what_did_not_settle_is_listed_until_it_agrees(tmp_path):
    file, quiet = tmp_path / "accepted.txt", {(f"AND{bits}rr", "latency"): 1 for bits in (16, 32, 64)}
    write_accepted(night(tmp_path / "1.db", {RATE: None} | quiet), file)
    assert file.read_text().splitlines()[2:] == ["znver3 IMUL64rr inverse_throughput -  # did not settle"]
    write_accepted(night(tmp_path / "2.db", {RATE: 1} | quiet), file)
    assert file.read_text().splitlines()[2:] == []


def test_a_vague_port_is_listed_if_it_would_differ_and_confirms_nothing(tmp_path, models):
    def ports(is_clear):
        return {"": 3, "PlP0": 8, "confined": {"PlP1": 0} | ({"PlP0": 8} if is_clear else {})}

    key, file, model = ("IMUL64rr", "uops"), tmp_path / "accepted.txt", models["planted"]
    write_accepted(night(tmp_path / "1.db", {key: ports(False)}, model), file)
    listed = night(tmp_path / "2.db", {key: ports(True)}, model, accepted=file)
    assert states(listed) == {"IMUL64rr uops port:PlP0": "accepted"}
    assert states(night(tmp_path / "3.db", {key: lambda seed: ports(not seed)}, model)) == {}


@pytest.mark.parametrize(
    ("path", "said", "is_listed"),
    [
        (ObservedPath("op1", "op0", 2.0, short_chain=1.0), Expected(1.0, "agrees"), False),
        (ObservedPath("op1", "op0", 4.0, short_chain=3.0), Expected(3.0, "agrees"), True),
        (ObservedPath("memory", "op0", 14.0, "upper"), Expected(11.0, "inconclusive", 13.0), True),
        (ObservedPath("memory", "op0", 14.0, "upper"), Expected(11.0, "inconclusive"), False),
    ],
    ids=["one uop at two paces", "several uops at two paces", "a doubted difference", "a bare bound"],
)
def test_a_verdict_that_rests_on_chance_is_on_the_edge(tmp_path, path, said, is_listed):
    seen = Observation("PHADDDrm", "latency", "znver3", "x86_64", None, "ok", value=path.value, paths=(path,))
    accepted_file.write_accepted([Result(seen, Assessment(paths=(said,)))], tmp_path / "accepted.txt")
    assert ("PHADDDrm" in (tmp_path / "accepted.txt").read_text()) == is_listed


def test_unconfirmed_ports_are_on_the_edge_even_where_their_count_agrees(tmp_path):
    seen = Observation("PREFETCHT1", "uops", "znver3", "x86_64", None, "ok", value=1.0)
    said = Assessment(1.0, "agrees", resources={"Zn3Load": ExpectedPort(1.0, 1.0, "inconclusive")})
    accepted_file.write_accepted([Result(seen, said)], tmp_path / "accepted.txt")
    assert "PREFETCHT1 uops port:Zn3Load" in (tmp_path / "accepted.txt").read_text()


@pytest.mark.parametrize(
    ("mode", "bound", "name"), [("uops", "exact", "port:none"), ("inverse_throughput", "upper", "-")]
)
def test_what_another_day_may_measure_more_closely_is_listed(tmp_path, mode, bound, name):
    seen = Observation("IDIV64m", mode, "znver3", "x86_64", None, "ok", value=3.0, bound=bound)
    said = Assessment(3.0, "agrees") if bound == "exact" else Assessment(1.0, "inconclusive")
    accepted_file.write_accepted([Result(seen, said._replace(model_id="llvm"))], tmp_path / "accepted.txt")
    [line] = (tmp_path / "accepted.txt").read_text().splitlines()[2:]
    assert line.startswith(f"znver3 IDIV64m {mode} {name} ")


@pytest.mark.parametrize(("opcode", "lines"), [("IMUL64rr", 1), (None, 0)])
def test_a_bound_is_listed_for_an_opcode_and_not_for_a_users_code(tmp_path, opcode, lines):
    seen = Observation(opcode, "inverse_throughput", "znver3", "x86_64", None, "ok", value=3, bound="upper")
    result = Result(seen._replace(asm=("nop",)), Assessment(1.0, "inconclusive", model_id="any"))
    accepted_file.write_accepted([result], tmp_path / "a")
    assert len((tmp_path / "a").read_text().splitlines()) == 2 + lines


def test_a_scattered_throughput_is_a_finding_in_a_saved_file_too(tmp_path):
    record = {"opcode": "IMUL64rr", "mode": "inverse_throughput", "cpu": "znver3", "status": "ok"}
    record |= {"value": 2.7, "uncertainty": 0.7, "model": 1.0, "verdict": "differs", "model_id": "any"}
    (tmp_path / "r.jsonl").write_text(json.dumps(record))
    assert [check.verdict for check in load_results(tmp_path / "r.jsonl").review.checks] == ["differs"]


def test_a_bare_bound_is_listed_where_another_path_of_its_opcode_differs(tmp_path):
    paths = ObservedPath("memory", "op0", 14.0, "upper"), ObservedPath("op1", "op0", 9.0)
    seen = Observation("PHADDDrm", "latency", "znver3", "x86_64", None, "ok", value=9.0, paths=paths)
    said = Assessment(paths=(Expected(11.0, "inconclusive"), Expected(3.0, "differs")))
    accepted_file.write_accepted([Result(seen, said)], tmp_path / "accepted.txt")
    assert "memory->op0" in (tmp_path / "accepted.txt").read_text()


def test_a_value_within_one_process_s_bound_is_no_new_finding(tmp_path):
    record = {
        "opcode": "IMUL64rr",
        "mode": "inverse_throughput",
        "cpu": "znver3",
        "model": 2.0,
        "model_id": "any",
    }
    for name, value, bound, verdict in (("a", 93.0, "upper", "inconclusive"), ("b", 1.0, "exact", "differs")):
        (tmp_path / name).write_text(
            json.dumps(record | {"value": value, "bound": bound, "verdict": verdict})
        )
    [change] = compare(tmp_path / "a", tmp_path / "b", fail_on="new").changes
    assert (change["change"], change["fails"]) == ("changed", False)
