import csv
import io
import json
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from results.saved import ADD, foreign, sample_records

from pyexegesis.api.analyze import analyze
from pyexegesis.api.results import read_results
from pyexegesis.errors import InputError
from pyexegesis.formats.writing import write_records

RECORDS = sample_records()


@pytest.fixture
def read(tmp_path):
    def read(text, expected_warnings=0):
        (tmp_path / "results").write_bytes(text.encode())
        read.warnings = []
        records = read_results([tmp_path / "results"], read.warnings.append)
        assert len(read.warnings) == expected_warnings, read.warnings
        return records

    return read


@pytest.fixture
def written(tmp_path):
    def written(output_format):
        write_records((record.as_record() for record in RECORDS), output_format, tmp_path / "written")
        return (tmp_path / "written").read_text()

    return written


RESAVED = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n"),
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("output_format", ["json", "jsonl", "csv"])
@pytest.mark.parametrize("change", RESAVED)
def test_our_formats_read_back_whole(read, written, output_format, change):
    assert read(RESAVED[change](written(output_format))) == RECORDS


@pytest.mark.parametrize("indent", [None, 0, 2, "\t"])
def test_json_after_a_formatter(read, indent):
    records = [record.as_record() for record in RECORDS]
    assert read(json.dumps(records, indent=indent)) == RECORDS
    assert read("\n".join(json.dumps(record, indent=indent or None) for record in records)) == RECORDS


def test_csv_from_a_spreadsheet(read, written):
    header, *rows = csv.reader(io.StringIO(written("csv")))
    for row in rows:
        row[header.index("value")] = row[header.index("value")].replace(".", ",")
    saved = io.StringIO()
    csv.writer(saved, delimiter=";").writerows([["Results"], map(str.upper, header), *rows, [""] * 25])
    assert read(saved.getvalue()) == RECORDS


def test_a_typed_record_needs_few_keys_in_any_case(read):
    (record,) = read('{"Opcode": "div32r", "MODE": "Latency", "cpu": " Skylake", "value": 27}')
    assert record.cpu == "skylake"
    assert (record.opcode, record.mode, record.status, record.arch) == ("DIV32r", "latency", "ok", "x86_64")
    (record,) = read("opcode,mode,cpu,value\nADDXrs,latency,neoverse-v2,1")
    assert record.arch == "aarch64"


@pytest.mark.parametrize("output_format", ["json", "jsonl"])
@pytest.mark.parametrize(
    "old, new, cause",
    [
        ('"value": 1.02', '"value": "fast"', "value"),
        ('"value": 1.02', '"value": 1e300', "< 1000000000000"),
        ('"value": 1.02', '"value": null', "no value"),
        ('"value": 1.02', '"value" 1.02', "malformed"),
        ("ADD64ri8", "ADD64zz", "ADD64zz"),
        ("RAX i_0x-8", "RQX i_0x-8", "RQX"),
        ("RAX RAX i_0x-8", "RAX", "has 3 operands"),
        ("RAX i_0x-8", "RAX RAX", "cannot be RAX"),
    ],
)
def test_damage_costs_one_record(read, written, output_format, old, new, cause):
    assert read(written(output_format).replace(old, new), 1) == [RECORDS[0], *RECORDS[2:]]
    assert f"results:{2 + (output_format == 'json')}: " in read.warnings[0]
    assert cause in read.warnings[0]


@pytest.mark.parametrize("output_format", ["json", "jsonl", "csv"])
def test_a_file_cut_short_keeps_its_whole_records(read, written, output_format):
    assert read(written(output_format)[:-30], 1) == RECORDS[:-1]


def test_damage_to_an_array_on_one_line_costs_one_record(read):
    text = json.dumps([record.as_record() for record in RECORDS])
    assert read(text.replace('"value": 1.02', '"value": NaN'), 1) == [RECORDS[0], *RECORDS[2:]]


def test_a_newer_format_is_refused(read, written):
    for text in ('"format_version": 3', '"format_version": 3, "value": {"mean": 1}'):
        with pytest.raises(InputError, match="version 3 is newer"):
            read(written("jsonl").replace('"format_version": 2', text))


@pytest.mark.parametrize(
    "text", ["", "hello\n", '{"name": "main"}', "---\nname: x\n", "a,b\n1,2\n", "[" * 10**5]
)
def test_other_files_are_refused(read, text):
    with pytest.raises(InputError, match="results"):
        read(text)


def test_every_version_of_llvm_exegesis(exegesis_files):
    records = {name: read_results([path], pytest.fail)[0] for name, path in exegesis_files.items()}
    assert records["14"].value == 1.0012
    assert records["19"][:3] == ("ADD64rr", "inverse_throughput", "haswell")
    uops = records["uops"]
    assert (uops.value, uops.ports["HWPort5"], len(uops.ports)) == (1.0021, 0.2498, 8)
    crash = records["crash"]
    assert crash.status == "failed" and crash.reason.endswith("Floating point exception")


def test_what_llvm_exegesis_cannot_read_back(exegesis_files):
    (negative,) = read_results([exegesis_files["negative"]])
    assert (negative.opcode, negative.value) == (None, 2.0024)
    assert negative.instructions[0] == "ADD64ri8 RAX RAX i_0x-5"
    assert negative.asm == ("addq $-5, %rax", "addq 8(%rdi), %rax")
    (spilled,) = read_results([exegesis_files["validation"]])
    assert spilled.validation == {"instructions-retired": 300570, "branch-prediction-misses": 60}


@pytest.mark.parametrize(
    "change",
    [*RESAVED.values(), str.lower, str.upper, lambda text: re.sub(": +", ": ", text).replace("'", '"')],
)
def test_yaml_saved_another_way(read, exegesis_files, change):
    text = "".join(path.read_text() for path in exegesis_files.values())

    def essence(records):
        return [
            (r.opcode, r.mode, r.cpu.lower(), r.status, r.value, r.instructions[0], r.arch) for r in records
        ]

    assert essence(read(change(text))) == essence(read(text))


def test_operands_as_other_releases_and_targets_list_them(read):
    shifted = foreign("ADDSWrs W0 W0 W1 %noreg", latency=1).replace("x86_64-pc", "aarch64")
    records = read(foreign("BSR32rr EAX ECX", latency=3) + shifted)
    assert [record.instructions for record in records] == [
        ("BSR32rr EAX EAX ECX",),
        ("ADDSWrs W0 W0 W1 i_0x0",),
    ]


def test_damage_costs_one_document(read):
    good = foreign(ADD, latency=1)
    damaged = [
        foreign("VNEWrr RAX", latency=1),
        good.replace("value: 1,", "value: one,"),
        good[: good.index("error")][:-20] + "\n",
        good.replace("x86_64-pc", "riscv64-pc"),
        "---\nmode: " + "[" * 100_000 + "\n...\n",
    ]
    messages = "JMP_1: Unsupported opcode: isBranch\n"
    assert len(read(messages + good + messages + "".join(damaged) + good, len(damaged))) == 2
    assert "results:19: " in read.warnings[0] and "VNEWrr" in read.warnings[0]


def test_a_file_in_small_letters_gets_the_same_verdicts(tmp_path, written):
    def judged(text):
        (tmp_path / "results").write_text(text)
        records = [each.measurement for each in analyze([tmp_path / "results"])]
        return [(record.opcode, record.model, record.verdict, record.paths) for record in records]

    text = written("jsonl").replace("SETCCr", "helper")
    assert judged(text.lower()) == judged(text)


@pytest.mark.parametrize("details", [{"port_sets": {"SKLPort0": [None]}}, {"confined_uops": True}])
def test_damaged_details_cost_their_record(read, details):
    good = RECORDS[3].as_record()
    assert len(read(f"{json.dumps(good | {'details': details})}\n{json.dumps(good)}", 1)) == 1


PIECES = st.sampled_from([*"{}[],:;'\"\n-#&*!\0", "null", "nan", "1e999", "-1", "---", "[]", "{}", "op9", ""])


@pytest.mark.parametrize("output_format", ["json", "csv", "yaml"])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=120)
@given(edits=st.lists(st.tuples(st.integers(0, 10**6), PIECES), min_size=1, max_size=4))
def test_no_edit_crashes_analysis(tmp_path, written, output_format, edits):
    if output_format == "yaml":
        text = foreign(ADD, latency=1) + foreign([ADD, ADD], "uops", SKLPort0=1, NumMicroOps=1)
    else:
        text = written(output_format)
    tokens = re.findall(r"[\w.]+|\W", text)
    for place, piece in edits:
        tokens[place * 7919 % len(tokens)] = piece
    (tmp_path / "edited").write_text("".join(tokens))
    try:
        results = analyze([tmp_path / "edited"], warn=lambda message: None)
    except InputError as error:
        assert "edited" in str(error)
    else:
        json.dumps([result.as_record() for result in results], allow_nan=False)


@pytest.mark.parametrize(
    ("former", "current"),
    [
        ("KANDWrr K1 K1 K2", "KANDWkk"),
        ("ROUNDSDr_Int XMM0 XMM0 XMM1 i_0x1", "ROUNDSDri_Int"),
        ("VADDSDZrr_Intkz XMM0 K1 XMM0 XMM1", "VADDSDZrrkz_Int"),
        ("VEXTRACTF32x4Zrr XMM0 ZMM0 i_0x1", "VEXTRACTF32X4Zrri"),
        ("VPERMI2B128rr XMM0 XMM0 XMM1 XMM2", "VPERMI2BZ128rr"),
        ("VPDPBUSDZr ZMM0 ZMM0 ZMM1 ZMM2", "VPDPBUSDZrr"),
        ("VPMOVB2MZrr K1 ZMM0", "VPMOVB2MZkr"),
    ],
)
def test_opcodes_that_llvm_has_renamed(read, former, current):
    (record,) = read(foreign(former, latency=1))
    assert record.opcode == current
    assert record.instructions == (" ".join([current, *former.split()[1:]]),)


@pytest.mark.parametrize("key", ["'8'", "'5', debug_string: HWPort5"])
def test_ports_that_old_files_give_by_number(tmp_path, key):
    text = foreign("PSHUFBrr XMM0 XMM0 XMM1", "uops", "haswell", PORT=2)
    (tmp_path / "old.yaml").write_text(text.replace("PORT", key))
    ((record, _, _),) = analyze([tmp_path / "old.yaml"])
    assert (record.verdict, *record.details["port_model"].values()) == ("differs", 1)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("output_format", ["json", "jsonl", "csv", "yaml"])
def test_a_file_of_many_pieces_is_read_whole_and_keeps_its_lines(read, written, output_format, line_end):
    if output_format == "yaml":
        text, damaged = foreign(ADD, latency=1, code="90" * 2000) * 200, "---\nmode: latency\n"
    else:
        text, damaged = written(output_format), "{nothing}\n"
        text = (text + " " * 20_000 + "\n") * 40
    records = read((text + damaged).replace("\n", line_end), expected_warnings=1)
    assert len(records) == (200 if output_format == "yaml" else 40 * len(RECORDS))
    assert f"results:{text.count(chr(10)) + 1}:" in read.warnings[0]


def test_a_sweep_may_open_on_thousands_of_opcodes_that_did_not_run(read):
    assert len(read('# HLT: "privileged"\n' * 30_000 + foreign(ADD, latency=1))) == 1


def test_a_byte_that_is_no_text_is_found_on_its_line_far_into_a_file(tmp_path):
    (tmp_path / "late").write_bytes(b"# comment\n" * 100_000 + b"# caf\xe9\n")
    with pytest.raises(InputError, match="late:100001: not UTF-8"):
        read_results([tmp_path / "late"])
