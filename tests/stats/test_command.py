"""The `stats` command, and comparing what it saves."""

import csv
import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.api.compare import compare
from pyexegesis.api.stats import compare_stats, is_stats_file, stats
from pyexegesis.errors import InputError

OLD = "same: ret\nhot:\n.L1: imul %rax,%rax\njne .L1\nret\ngone: ret\n"
NEW = "same: ret\nhot:\n.L1: imul %rax,%rax\nimul (%rdi),%rax\njne .L1\nret\nfresh: ret\n"
KEYS = (
    "name binary_hash instructions blocks static_cycles stall_cycles loop_weighted_cycles "
    "loop_weighted_stall_cycles registers_used registers_total max_register_pressure spills fills "
    "spill_fill_weighted flag_spills flag_fills stack_bytes barriers has_calls memory_accesses verbose"
)


@pytest.fixture(scope="module")
def saved(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    for name, text, options in [("old.json", OLD, []), ("old.csv", OLD, ["-v"]), ("new.jsonl", NEW, [])]:
        cli(
            "stats",
            "-",
            "--cpu=skylake",
            "--format",
            name.split(".")[1],
            "-o",
            folder / name,
            *options,
            input=text,
        )
    return folder


def test_records_have_the_documented_keys(cli):
    record = cli("stats", "-", "--cpu=skylake", "--format=jsonl", input=OLD).records[0]
    assert set(KEYS.split()) <= set(record) and record["verbose"] is None
    assert {"id", "label", "loop_depth", "cycles", "stall_cycles"} <= set(record["blocks"][0])


def test_the_table_shows_blocks_when_verbose(cli):
    assert "loop_depth" in cli("stats", "-", "--cpu=skylake", "-v", input=OLD).stdout


def test_the_target_is_told_from_the_text(cli):
    for text, total in (("add x0, x0, x1\n", 31), ("add rax, rbx\n", 16)):
        (record,) = cli("stats", "-", "--format=jsonl", input=text).records
        assert record["registers_total"]["gpr"] in (total, 32)


def test_line_ends_and_a_byte_order_mark_change_nothing(cli, tmp_path):
    (tmp_path / "dos.s").write_bytes(b"\xef\xbb\xbf" + OLD.replace("\n", "\r\n\r\n").encode())
    options = ("--cpu=skylake", "--format=jsonl")
    assert (
        cli("stats", tmp_path / "dos.s", *options).records == cli("stats", "-", *options, input=OLD).records
    )


def test_bad_input_exits_2(cli):
    assert "<stdin>:2:" in cli("stats", "-", input="nop\nint main() {\n", expect=2).stderr


def test_comparison_shows_what_a_change_did(saved):
    rows = compare_stats(saved / "old.json", saved / "new.jsonl")
    found = {(row["name"], row["field"]): row for row in rows}
    assert rows[0]["name"] == "hot" and not any(row["name"] == "same" for row in rows)
    assert found["hot", "instructions"] | {"percent": 33.3} == found["hot", "instructions"]
    assert [found["hot", "inner_loops.1.instructions"][key] for key in ("old", "new")] == [2, 3]
    assert found["hot", "inner_loops.1.cycles"]["percent"] >= 100
    assert found["hot", "memory_accesses.loads.8"]["old"] == 0
    assert (found["gone", "instructions"]["change"], found["fresh", "instructions"]["change"]) == (
        "removed",
        "added",
    )


def test_formats_and_verbosity_are_no_change(saved):
    assert is_stats_file(saved / "old.csv") and is_stats_file(saved / "old.json")
    assert compare_stats(saved / "old.csv", saved / "old.json") == []


def test_a_cell_that_is_no_number_is_named(saved, tmp_path):
    header, row, *_ = (saved / "old.csv").read_text().splitlines()
    (tmp_path / "edited.csv").write_text(f"{header}\n{row.replace(',1,', ',few,', 1)}\n")
    with pytest.raises(InputError, match=r"edited\.csv:2: its 'instructions' is damaged"):
        compare_stats(saved / "old.csv", tmp_path / "edited.csv")


def test_a_spreadsheet_with_words_for_headings_and_a_column_of_remarks(saved, tmp_path):
    header, *rows = csv.reader((saved / "old.csv").read_text().splitlines())
    headings = [key.replace("_", " ").title() for key in (*header, "remark")]
    with open(tmp_path / "edited.csv", "w") as file:
        file.write("sep=;\n")
        csv.writer(file, delimiter=";").writerows([headings, *([*row, "too slow"] for row in rows)])
    assert compare(saved / "old.csv", tmp_path / "edited.csv")[:3] == ("stats", [], False)


def test_json_lines_that_a_formatter_has_spread_out(saved, tmp_path):
    records = map(json.loads, (saved / "new.jsonl").read_text().splitlines())
    text = "\n".join(json.dumps(record, indent=2) for record in records)
    (tmp_path / "spread").write_text(text)
    assert compare_stats(saved / "new.jsonl", tmp_path / "spread") == []
    (tmp_path / "spread").write_text(text.replace(",\n", "\n", 1))
    with pytest.raises(InputError, match=r"spread:3: damaged JSON \(Expecting ','"):
        compare_stats(saved / "new.jsonl", tmp_path / "spread")


def test_packed_statistics_are_not_taken_for_results(saved, tmp_path):
    (tmp_path / "new.gz").write_bytes(gzip.compress((saved / "old.json").read_bytes()))
    with pytest.raises(InputError, match="gzip"):
        compare(saved / "old.json", tmp_path / "new.gz")


def test_other_files_are_not_statistics(tmp_path):
    (tmp_path / "result.jsonl").write_text('{"opcode": "ADD64rr", "mode": "latency"}\n')
    assert not is_stats_file(tmp_path / "result.jsonl") and not is_stats_file(tmp_path / "missing")
    with pytest.raises(InputError, match=r"result\.jsonl:1: not a record"):
        compare_stats(tmp_path / "result.jsonl", tmp_path / "result.jsonl")


@given(
    name=st.sampled_from(["old.json", "old.csv"]),
    at=st.integers(0, 1500),
    junk=st.text('{}[]",:\n0x', max_size=4),
)
def test_a_damaged_file_is_compared_or_refused_by_name(saved, name, at, junk):
    text = (saved / name).read_text()
    (saved / "damaged").write_text(text[:at] + junk + text[at + 3 :])
    try:
        assert all("field" in row for row in compare_stats(saved / "damaged", saved / "new.jsonl", [].append))
    except InputError as error:
        assert "damaged:" in str(error)


def test_a_symbol_that_looks_like_a_formula_survives_our_csv(cli, tmp_path):
    names = ["-[View draw]", "+[View new]", "=f", "@f", "'-f", "'f"]
    text = "".join(f'.type "{name}",@function\n"{name}": ret\n' for name in names)
    for kind in ("csv", "json"):
        cli("stats", "-", "--cpu=skylake", "--format", kind, "-o", tmp_path / kind, input=text)
    assert (tmp_path / "csv").read_text().count("\n'") == len(names)
    assert compare_stats(tmp_path / "csv", tmp_path / "json") == []


def test_the_api_warns_through_python_by_default(tmp_path):
    (tmp_path / "empty.s").write_text(".data\n")
    with pytest.warns(UserWarning, match="holds no code"):
        assert stats(tmp_path / "empty.s", cpu="skylake") == []


def test_an_earlier_format_is_compared_with_a_warning_and_without_its_hashes(saved, tmp_path):
    records = json.loads((saved / "old.json").read_text())
    earlier = [record | {"format_version": 1, "binary_hash": "0123456789abcdef"} for record in records]
    # Another alias named the function then.
    earlier[0] |= {"name": "__same", "aliases": ["same"]}
    earlier[1]["instructions"] += 1
    (tmp_path / "earlier.json").write_text(json.dumps(earlier))
    with pytest.warns(UserWarning, match=r"earlier\.json is in an earlier format"):
        rows = compare_stats(tmp_path / "earlier.json", saved / "old.json")
    assert [(row["name"], row["field"]) for row in rows] == [("hot", "instructions")]
