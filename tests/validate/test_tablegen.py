"""The whole loop: validate, apply the suggestions, import again, and the findings are gone."""

import pytest
from tablegen.oracle import generate
from validate.scripted import OPCODES, PLANTED, ScriptedMeasurer, import_model, night, states

from pyexegesis import host
from pyexegesis.api.report import load_results, write_tablegen
from pyexegesis.errors import InputError
from pyexegesis.model.models import load_models
from pyexegesis.tables import load_isa

ALU = {"PlP0": 0.25, "PlP1": 0.25, "PlP2": 0.25, "PlP3": 0.25}
MULTIPLY = {"": 1, "PlP0": 0, "PlP1": 1, "PlP2": 0, "PlP3": 0}
HARDWARE = {
    **{(name, "latency"): {"op1->op0": 1, "op2->EFLAGS.CF": 1} for name in ("ADD64rr", "SUB64rr", "XOR64rr")},
    **{(name, "inverse_throughput"): 0.25 for name in ("ADD64rr", "SUB64rr", "XOR64rr")},
    **{(name, "uops"): {"": 1, **ALU} for name in ("ADD64rr", "SUB64rr", "XOR64rr")},
    **{
        (name, "latency"): {"op1->op0": 3, "op2->op0": 3, "op1->EFLAGS.CF": 4, "op2->EFLAGS.CF": 4}
        for name in ("IMUL64rr", "IMUL32rr")
    },
    **{(name, "inverse_throughput"): 1 for name in ("IMUL64rr", "IMUL32rr")},
    **{(name, "uops"): MULTIPLY for name in ("IMUL64rr", "IMUL32rr")},
    ("ADD64rm", "latency"): {"op1->op0": 1, "op2.base->op0": 5, "op4.index->op0": ("upper", 6)},
    ("ADD64rm", "inverse_throughput"): 0.5,
}


def applied(results, tmp_path, like=None, more="", before=""):
    write_tablegen(results, tmp_path / "fixes.td", like)
    fixes = (tmp_path / "fixes.td").read_text()
    model = import_model(PLANTED + before + fixes + more, tmp_path / "fixed.model")
    generate(model.with_suffix(".td"), "-gen-subtarget")
    return fixes, model


def predicted(model, text, cpu="planted"):
    return load_models(None, model).model(cpu).predict(load_isa("x86_64").parse_instruction(text))


def test_planted_errors_are_corrected_in_the_models_own_names(db, models, tmp_path):
    before = night(db, HARDWARE, models["planted"])
    assert {name.split()[0] for name in states(before)} == {"XOR64rr", "IMUL64rr", "IMUL32rr", "ADD64rm"}
    fixes, fixed = applied(before, tmp_path)
    assert "ProcResource" not in fixes and "ADD64rr" not in fixes
    assert [*states(night(db, HARDWARE, fixed)).values()] == ["fixed"] * len(states(before))
    assert predicted(fixed, "IMUL64rr RAX RAX RCX").resources == {"PlP1": 1}
    assert predicted(fixed, "XOR64rr RAX RAX RCX").resources == {"PlALU": 1}
    assert predicted(fixed, "XOR64rr RAX RAX RAX").latency == 0


@pytest.mark.parametrize("rate", [0.17, 0.33, 0.75, 7.5, ("upper", 0.17)])
@pytest.mark.parametrize("opcode", ["IMUL64rr", "ADD64rm"])
def test_any_rate_can_be_fitted(db, models, tmp_path, opcode, rate):
    hardware = {(opcode, "inverse_throughput"): rate}
    _, fixed = applied(night(db, hardware, models["planted"]), tmp_path)
    assert night(db, hardware, fixed, fail_on="any").review.exit_code == 0


def test_a_rate_may_need_only_some_of_a_group(db, models, tmp_path):
    rates = {"ADD64rr": 0.19, "SUB64rr": 0.19, "IMUL32rr": 0.33}
    hardware = {(name, "inverse_throughput"): rate for name, rate in rates.items()}
    _, fixed = applied(night(db, hardware, models["planted"]), tmp_path)
    assert night(db, hardware, fixed, fail_on="any").review.exit_code == 0


def test_a_rate_on_the_edge_survives_a_change_of_ports(db, models, tmp_path):
    rate = {("IMUL64rr", "inverse_throughput"): lambda seed: 3.61 if seed else 3.59}
    hardware = rate | {("IMUL64rr", "uops"): {"": 3, "PlP0": 0}}
    _, fixed = applied(night(db, hardware, models["planted"]), tmp_path)
    assert predicted(fixed, "IMUL64rr RAX RAX RCX").rthroughput == pytest.approx(3.6, rel=0.12)


def test_what_a_model_cannot_express_is_said(db, models, tmp_path):
    hardware = {
        ("ADD64rr", "latency"): {"op1->EFLAGS.CF": 2, "op1->EFLAGS.SPAZO": 4},
        ("SUB64rr", "inverse_throughput"): 0.06,
    }
    fixes, _ = applied(night(db, hardware, models["planted"]), tmp_path)
    assert "No values fit all that was measured" in fixes


def test_an_instrw_that_is_in_the_way_is_pointed_out(db, tmp_path):
    line = "let SchedModel = PlantedModel in def : InstRW<[PlSlow], (instrs ADD64rr)>;"
    model = import_model(PLANTED + line, tmp_path / "listed.model")
    fixes, _ = applied(night(db, {("ADD64rr", "latency"): 1}, model), tmp_path, before=line)
    assert f"listed.td:{PLANTED.count(chr(10)) + 1}" in fixes and "// def : InstRW" in fixes


def test_a_cpu_without_a_model_gets_a_draft(db, tmp_path):
    bare = 'def : ProcessorModel<"new-core", NoSchedModel, []>;'
    measurer = ScriptedMeasurer(HARDWARE, ["new-core"], import_model(PLANTED + bare, tmp_path / "bare.model"))
    results = measurer.night(db)
    assert "--like" in measurer.warnings[0]
    with pytest.raises(InputError, match="--like CPU"):
        write_tablegen(results, None)
    draft, model = applied(results, tmp_path, "planted", bare.replace("NoSchedModel", "NewCoreModel"))
    assert "def NewCoreALU : ProcResGroup<[NewCoreP0," in draft
    review = ScriptedMeasurer(HARDWARE, ["new-core"], model).night(db).review
    assert {check.verdict for check in review.checks if not check.key.path.startswith("port:")} <= {
        "agrees",
        "inconclusive",
    }
    assert predicted(model, "IMUL32rr EAX EAX ECX", "new-core").resources == {"NewCoreP1": 1}


def test_suggestions_need_the_model_that_judged(db, tmp_path):
    model = import_model(PLANTED, tmp_path / "edited.model")
    night(db, HARDWARE, model)
    import_model(PLANTED.replace("Latency = 9", "Latency = 8"), model)
    with pytest.raises(InputError, match=r"was judged by .* --model"):
        write_tablegen(load_results(db=db), None)
    write_tablegen(load_results(db=db, model=model), tmp_path / "fixes.td")
    assert load_models(None, model).model_id in (tmp_path / "fixes.td").read_text()


@pytest.mark.timing
@pytest.mark.skipif(host.ARCH != "x86_64", reason="needs an x86-64 host to run x86-64 code")
def test_the_loop_closes_on_this_machine(cli, db, models, tmp_path):
    def findings(model, expect):
        options = (
            "--opcode",
            ",".join(OPCODES),
            "--cpu=planted",
            "--db",
            db,
            "--fail-on=any",
            "--format=jsonl",
        )
        records = cli(
            "validate", "--mode=latency,throughput", *options, "--model", model, expect=expect
        ).records
        return {
            (each["opcode"], each["mode"])
            for each in records
            for found in each["findings"]
            if found["state"] != "fixed"
        }

    assert findings(models["planted"], 1) >= {(name, "latency") for name in OPCODES[2:]}
    fixes = cli("report", "--db", db, "--tablegen").stdout
    assert findings(import_model(PLANTED + fixes, tmp_path / "fixed.model"), 0) == set()
