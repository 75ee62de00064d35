"""`predict` and `model`, as a user runs them."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.api.model import check_model, import_model, list_cpus, show_cpu, show_opcodes
from pyexegesis.api.predict import predict
from pyexegesis.errors import InputError
from pyexegesis.model.models import FORMAT_VERSION, KIND, load_models
from pyexegesis.model.storage import write_models
from pyexegesis.tablegen.importer import import_tablegen
from pyexegesis.tables import load_isa
from pyexegesis.tables.pack import pack

TABLEGEN = Path(__file__).parents[1] / "tablegen"
TARGETS, SLIM = TABLEGEN / "targets", TABLEGEN / "slim"


@pytest.fixture(scope="module")
def mini(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "mini.model"
    import_model(path, TARGETS / "mini_x86.td", include_dirs=[SLIM])
    return path


def test_pressure_loses_no_cycle(cli):
    [record] = cli("predict", "--opcode", "IDIV64r", "--cpu", "haswell", "--format", "jsonl").records
    ports = {"0": 4, "1": 2, "5": 4, "6": 8, "06": 14, "0156": 34}
    assert record["resources"] == {f"HWPort{name}": cycles for name, cycles in ports.items()}
    assert record["pressure"] == {f"HWPort{name}": 16.5 for name in "0156"}


def test_a_wrong_model_is_repeated_as_it_is():
    [record] = predict(opcodes="DIV32r", cpu="skylake")
    assert (record["latency"], record["uops"], record["status"]) == (76, 32, "ok")


def test_delays():
    loaded, inserted = predict(opcodes="ADD64rm,PINSRDrri", cpu="btver2")
    assert (loaded["latency"], loaded["bypass_delay"], loaded["forwarding_delay"]) == (4, 3, 0)
    assert (inserted["latency"], inserted["forwarding_delay"]) == (1, 6)


def test_cpus_side_by_side_and_a_borrowed_model(cli):
    lines = cli("predict", "--opcode", "IMUL64rr", "--cpu", "btver2", "--cpu", "znver5").stdout.splitlines()
    assert lines[3].split() == ["IMUL64rr", "1", "6", "4.00", "1", "3", "1.00"]
    assert lines[-1] == "znver5: Znver4Model of llvm-22.1.8, borrowed from znver4"
    assert "borrowed from znver4" in cli("predict", "--opcode=ADD64rr", "--cpu=znver5", "--format=csv").stderr
    assert predict(opcodes="ADD64rr", cpu="znver4")[0]["borrowed_from"] is None


def test_what_has_no_figures_says_so():
    warnings = []
    [default] = predict(opcodes="ADD32rr", cpu="i686", warn=warnings.append)
    assert (default["status"], default["uops"], default["latency"]) == ("default", 1, 1)
    assert "no scheduling model" in warnings[0]
    [invalid] = predict(opcodes="PHI", cpu="haswell")
    assert [invalid[key] for key in ("status", "uops", "latency", "rthroughput")] == [
        "unmodelled",
        None,
        0,
        0.25,
    ]
    [unknown] = predict(opcodes="GCSSS2", cpu="apple-a7")
    assert unknown["latency"] == -1 and "unknown" in unknown["reason"]
    assert "avx512f" in predict(opcodes="VADDPSZrr", cpu="haswell")[0]["unavailable"]


def test_all_gives_every_opcode_a_row(cli):
    rows = cli("predict", "--all", "--cpu", "neoverse-n1").stdout.splitlines()[2:-2]
    assert [row.split()[0] for row in rows] == list(load_isa("aarch64").opcode_names)


@pytest.mark.parametrize("text", ["xor %eax, %eax; imul %rcx, %rbx", "xor eax, eax\r\nimul rbx, rcx\r\n"])
def test_text_resolves_variants_and_gives_the_bottleneck(cli, text):
    zeroing, multiply = predict(asm=text, cpu="znver3")
    assert (zeroing["latency"], multiply["opcode"], multiply["sequence"]["cycles"]) == (0, "IMUL64rr", 3)
    shown = cli("predict", "--snippet", "-", "--cpu", "znver3", input=text).stdout
    assert "3.00 cycles an iteration; bottleneck: dependency chain through RBX: IMUL64rr #2" in shown


def test_a_model_may_ask_for_the_lock_prefix():
    warnings = []
    plain, locked = predict(asm="incl (%rdi); lock incl (%rdi)", cpu="btver2", warn=warnings.append)
    assert (plain["latency"], locked["latency"], locked["asm"], warnings) == (6, 19, "lock incl (%rdi)", [])


def test_what_the_model_cannot_see_is_pointed_out():
    warnings = []
    [record] = predict(asm="lock addl $1, (%rdi)", cpu="skylake", warn=warnings.append)
    assert "lock prefix" in warnings[0] and "store" in record["sequence"]["hidden_chains"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opcodes": "IMUL64r_r", "cpu": "haswell"}, "did you mean IMUL64rr"),
        ({"opcodes": "ADD64rr", "cpu": "haswel"}, "did you mean haswell"),
        ({"opcodes": "ADD64rr", "cpu": "haswell,cortex-a55"}, "different targets"),
        ({"cpu": "haswell"}, "nothing to work on"),
        ({"asm": "nop\nfrob %rax", "cpu": "haswell"}, "--asm:2"),
        ({"opcodes": "ADD64rr", "model": TARGETS / "mini_x86.td"}, "model import"),
        ({"opcodes": "ADD64rr", "model": "no-such.model"}, "cannot read no-such.model"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(InputError, match=message):
        predict(**options)


def test_a_model_file_brings_its_own_cpus_and_opcodes(mini):
    records = predict(opcodes="IMUL64rr,FUTURE64rr", cpu="mini,mini-slow", model=mini)
    assert [record["latency"] for record in records] == [3, 9, 3, 9]
    assert records[0]["model_id"].startswith("mini_x86.td+")
    known, absent = predict(asm="xor %eax, %eax; bswap %eax", cpu="mini", model=mini)
    assert (known["latency"], absent["latency"], absent["status"]) == (0, None, "unmodelled")
    assert [each["cpu"] for each in list_cpus(model=mini)] == ["mini", "mini-slow"]
    with pytest.raises(InputError, match="mini, mini-slow"):
        predict(opcodes="ADD64rr", model=mini)


def test_a_file_keeps_every_value(tmp_path):
    data = import_tablegen(TARGETS / "constructs.td", [SLIM])
    write_models(data, tmp_path / "toy.model")
    loaded = load_models(None, tmp_path / "toy.model")
    for machine, rules in data.models:
        model = loaded.named(machine.name)
        assert model.machine == machine and dict(model.rules) == rules
        assert [type(model.rules[name].tree) for name in rules] == [
            type(rule.tree) for rule in rules.values()
        ]


@given(st.data())
def test_any_damage_is_noticed_at_once(mini, data):
    content = mini.read_bytes()
    at = data.draw(st.integers(0, len(content) - 1))
    rest = data.draw(st.sampled_from([b"", bytes([content[at] ^ 1]) + content[at + 1 :], content[at + 1 :]]))
    damaged = mini.with_name(f"damaged-{at}-{len(rest)}.model")
    damaged.write_bytes(content[:at] + rest)
    with pytest.raises(InputError, match=damaged.name):
        load_models(None, damaged)


def test_a_newer_file_exits_2(cli, tmp_path):
    (tmp_path / "new.model").write_bytes(pack(KIND, FORMAT_VERSION + 1, {}))
    done = cli("predict", "--opcode", "ADD64rr", "--model", tmp_path / "new.model", expect=2)
    assert f"version {FORMAT_VERSION + 1}" in done.stderr


def test_a_failed_import_leaves_the_old_file(cli, mini, tmp_path):
    (tmp_path / "bad.td").write_text("def A;\ndef B : Missing;\n")
    before = mini.read_bytes()
    assert "bad.td:2" in cli("model", "import", tmp_path / "bad.td", "-o", mini, expect=2).stderr
    assert mini.read_bytes() == before
    with pytest.raises(InputError, match="would overwrite"):
        import_model(tmp_path / "bad.td", tmp_path / "bad.td")


def test_show_a_cpu(cli):
    [record] = show_cpu("znver3")
    assert (record["issue_width"], record["retire_unit"]["reorder_buffer_size"]) == (6, 256)
    assert {file["name"]: file["registers"] for file in record["register_files"]}["Zn3IntegerPRF"] == 192
    assert "JALU0, JALU1" in cli("model", "show", "btver2").stdout


def test_show_an_opcode(cli, mini):
    shown = cli("model", "show", "--model", mini, "--cpu", "mini", "--opcode", "IMUL64rr").stdout
    source = (TARGETS / "mini_x86.td").read_text().splitlines()
    line = next(number for number, text in enumerate(source, 1) if "WriteRes<WriteIMul, [MiniP1]>" in text)
    assert f"latency 3, uops 1  (mini_x86.td:{line})" in shown and "MiniP1" in shown
    variant, idiom = show_opcodes("XOR32rr", "znver3")[0]["chain"]
    assert [case["name"] for case in variant["children"]] == ["if op1 is op2", "otherwise"]
    assert idiom["kind"] == "zero idiom"


@pytest.mark.filterwarnings("ignore:the model has problems", "ignore:compiled tables")
def test_check(cli, mini, tmp_path):
    assert cli("model", "check", mini).stdout == ""
    found = cli("model", "check", TARGETS / "faulty.td", "-I", SLIM, "--format=json", expect=1)
    kinds = {problem["kind"] for problem in json.loads(found.stdout)}
    assert kinds >= {"incomplete", "overlapping-instrw", "overlapping-groups", "missing-writeres"}
    import_model(tmp_path / "faulty.model", TARGETS / "faulty.td", include_dirs=[SLIM])
    assert check_model(tmp_path / "faulty.model") == json.loads(found.stdout)
    assert check_model() == []


@pytest.mark.slow
def test_import_llvm_19(tmp_path):
    path = tmp_path / "19.model"
    assert import_model(path, llvm_config="llvm-config-19", target="x86_64")["model_id"].startswith(
        "llvm-19."
    )
    # The last opcode was renamed after LLVM 19.
    records = predict(asm="xor %eax, %eax; xor %ecx, %eax; pinsrd $1, %eax, %xmm0", cpu="btver2", model=path)
    assert [(each["latency"], each["sched_model"]) for each in records] == [
        (n, "BtVer2Model") for n in (0, 1, 1)
    ]
    assert predict(opcodes="PINSRDrr", cpu="btver2", model=path)[0]["forwarding_delay"] == 6


@pytest.mark.slow
def test_import_another_target_with_itineraries(tmp_path):
    path = tmp_path / "power.model"
    import_model(path, llvm_config="llvm-config-22", target="powerpc64le")
    old, new = predict(opcodes="DIVW", cpu="440,pwr9", model=path)
    assert (old["latency"], old["rthroughput"], new["latency"], new["rthroughput"]) == (36, 33, 16, 4)
    with pytest.raises(InputError, match="use --opcode"):
        predict(asm="nop", cpu="pwr9", model=path)


def test_a_loop_cut_from_compiler_output_may_name_labels_outside_it():
    records = predict(asm=".L2: addss .LC0(%rip), %xmm0; je .L7; jmp .L2", cpu="skylake")
    assert [record["opcode"] for record in records] == ["ADDSSrm_Int", "JCC_4", "JMP_1"]


@pytest.mark.parametrize(
    ("text", "count"), [("movntdq %xmm0, (%rdi)", 1), ("clflush (%rdi)", 1), ("movntdqa (%rdi), %xmm0", 0)]
)
def test_the_steady_state_owns_that_it_knows_nothing_of_memory(text, count):
    (record,) = predict(asm=text, cpu="skylake")
    assert sum("past the caches" in cause for cause in record["sequence"]["hidden_chains"]) == count


def test_the_steady_state_owns_that_it_misses_x87_chains():
    (record,) = predict(asm="fadd %st(1), %st", cpu="skylake")
    assert "x87" in record["sequence"]["hidden_chains"][0]


@pytest.mark.filterwarnings("ignore:compiled tables")
def test_a_cpu_to_check_is_spelt_as_for_other_commands():
    assert check_model(cpu="SKX", arch="x86_64") == check_model(cpu="skylake-avx512", arch="x86_64")


def test_a_sequence_can_be_written_as_json():
    (record,) = predict(asm="imul %rax, %rbx", cpu="znver3")
    assert json.loads(json.dumps(record))["sequence"]["pressure"] == {"Zn3ALU1": 1}
