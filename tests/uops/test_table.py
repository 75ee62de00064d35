"""The instruction table, from a simulated core and from saved results."""

import csv
import json
import re

import pytest
from browser import in_each_browser, in_page
from judging import judge_record
from results.saved import measured
from uops.test_ports import CLOCK, judged

from pyexegesis import host
from pyexegesis.api.table import table, write_csv, write_html
from pyexegesis.core.measurement import Measurement, Path
from pyexegesis.errors import InputError
from pyexegesis.formats.writing import write_records
from pyexegesis.model.processor import resolve

CPU = CLOCK.cpu
HOSTILE = "=1+1</script><img src=x onerror=document.title='owned'>"
XOR, SUB = "VPXORrr XMM0 XMM1 XMM2", "VPSUBBrm XMM0 XMM1 RAX i_0x1 %noreg i_0x0 %noreg"


def latency(instruction, *paths):
    paths = tuple(Path(*each, instruction=instruction) for each in paths)
    return measured(instruction, "latency", max(each.value for each in paths), CPU, paths=paths)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    records = [
        latency(XOR, ("op1", "op0", 1.0), ("op2", "op0", 1.0)),
        measured(XOR, "inverse_throughput", 0.33, CPU),
        # Only the shorter path differs.
        latency(SUB, ("op1", "op0", 3.0), ("op2.base", "op0", 7.0, "upper")),
        measured(SUB, "inverse_throughput", 9.0, CPU, status="unstable", reason=HOSTILE),
        measured("IMUL64rr RAX RAX RCX", "inverse_throughput", 1.0, CPU),
        measured("ADD64rr RAX RAX RCX", "inverse_throughput", 0.25, CPU),
        measured("ADD64rr_REV RAX RAX RCX", "inverse_throughput", 2.0, CPU),
        measured("JCC_1 i_0x0 i_0x5", "inverse_throughput", 0.5, CPU),
        Measurement("HLT", "latency", CPU, CPU, "unsupported", "privileged"),
    ]
    records = [judge_record(each, resolve(CPU)) for each in records]
    records += [judged(CLOCK, opcode) for opcode in ("VPXORrr", "VPSUBBrm")]
    path = tmp_path_factory.mktemp("table") / "saved.jsonl"
    write_records([each.as_record() for each in records], "jsonl", path)
    return path


@pytest.fixture(scope="module")
def rows(saved):
    return {row["form"]: row for row in table(saved, warn=lambda _: None)}


def test_a_form_has_one_row_with_every_mode(rows):
    assert [row["opcode"] for row in rows.values()] == ["ADD64rr", "IMUL64rr", "JCC_1", "VPSUBBrm", "VPXORrr"]
    row = rows["vpxor xmm, xmm, xmm"]
    assert (row["latency"], row["inverse_throughput"], row["uops"]) == (1, 0.33, 1)
    assert row["port_usage"] == judged(CLOCK, "VPXORrr").port_usage
    assert [each["path"] for each in row["paths"]] == ["xmm1 -> xmm0", "xmm2 -> xmm0"]


def test_a_row_that_differs_says_in_what(rows):
    assert all((row["verdict"] == "differs") == bool(row["differs"]) for row in rows.values())
    assert rows["imul r64, r64"]["verdict"] == "agrees"
    assert rows["add r64, r64"]["differs"] == ["ADD64rr_REV: throughput 2, model 0.25"]
    assert "latency xmm1 -> xmm0: 3, model 1" in rows["vpsubb xmm, xmm, m128"]["differs"]
    (ports,) = rows["vpxor xmm, xmm, xmm"]["differs"]
    assert re.match(r"ports differ: the class lists 1\*ICXPort015 .* and it runs 1\*p. ", ports)


def test_a_value_that_did_not_settle_is_left_out_with_its_reason(rows):
    row = rows["vpsubb xmm, xmm, m128"]
    assert row["inverse_throughput"] is None
    assert f"inverse_throughput is unstable: {HOSTILE}" in row["notes"]


def test_csv_is_flat_and_keeps_bounds(rows, tmp_path):
    write_csv(rows.values(), tmp_path / "table.csv")
    with open(tmp_path / "table.csv", newline="") as file:
        lines = {line["opcode"]: line for line in csv.DictReader(file)}
    assert not any(cell.startswith(("[", "{", "=")) for line in lines.values() for cell in line.values())
    line = lines["VPSUBBrm"]
    assert line["paths"] == "xmm1 -> xmm0: 3; address -> xmm0: <=7"
    assert re.fullmatch(r"1\*p\w{3} \+ 1\*p\w{2}", line["port_usage"])


def test_saved_rows_can_be_chosen(saved):
    assert [row["opcode"] for row in table(saved, form="imul", warn=lambda _: None)] == ["IMUL64rr"]
    with pytest.raises(InputError, match="no measured opcode of those asked for"):
        table(saved, opcodes="HLT", warn=lambda _: None)


def test_the_command_writes_both_files_and_replaces_no_input(cli, saved, tmp_path):
    assert not cli("table", saved, "--html", tmp_path / "t.html", "-o", tmp_path / "t.csv").stdout
    assert (tmp_path / "t.csv").read_text().startswith("form,opcode,latency,")
    assert not re.search(r"(src|href)=[\"']|https?://", (tmp_path / "t.html").read_text())
    assert "is an input" in cli("table", saved, "--html", saved, expect=2).stderr


@in_each_browser
def test_the_page_is_searched_in_peoples_terms(rows, tmp_path, browser):
    write_html(list(rows.values()), tmp_path / "page.html")
    script = """
        const found = (words) => (type("search", words), opcodes());
        const seen = { found: ["jne", "IMUL64rr", "VPSUBB (XMM, m128)", "nothing"].map(found) };
        found("vpsubb");
        Object.assign(seen, { details: texts("#details")[0], images: texts("img") });
        type("search", "");
        type("show", "agrees");
        return { ...seen, agreeing: opcodes() };
    """
    seen = in_page(tmp_path / "page.html", script, browser=browser)
    assert seen["found"] == [["jcc rel8"], ["imul r64, r64"], ["vpsubb xmm, xmm, m128"], []]
    assert seen["agreeing"] == [form for form, row in rows.items() if row["verdict"] == "agrees"]
    assert "address → xmm0≤ 7" in seen["details"] and HOSTILE in seen["details"] and not seen["images"]


@pytest.mark.timing
def test_this_host_is_measured_without_results(cli):
    opcode = {"x86_64": "IMUL64rr", "aarch64": "MADDXrrr"}[host.ARCH]
    (row,) = json.loads(cli("table", "--opcode", opcode, "--format=json").stdout)
    assert row["opcode"] == opcode
    assert "unstable" in " ".join(row["notes"]) if row["latency"] is None else 1.9 < row["latency"] < 6
