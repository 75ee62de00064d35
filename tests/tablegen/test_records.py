import codecs
import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tablegen.oracle import TARGETS, generate, imported

from pyexegesis.errors import InputError
from pyexegesis.tablegen.importer import import_records, import_tablegen
from pyexegesis.tablegen.json_dump import JsonDump
from pyexegesis.tablegen.records import Records, load_records


@pytest.fixture(scope="module")
def dump():
    return generate(TARGETS / "constructs.td", "--dump-json")


def test_a_dump_gives_the_same_models_as_its_source(tmp_path, dump, constructs):
    (tmp_path / "dump.txt").write_bytes(codecs.BOM_UTF8 + b"\r\n" + dump.encode())
    assert import_tablegen(tmp_path / "dump.txt").models == constructs.models


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_other_line_ends_and_a_byte_order_mark_change_nothing(tmp_path, constructs, line_end):
    text = (TARGETS / "constructs.td").read_text().replace("\n", line_end)
    (tmp_path / "constructs.td").write_bytes(text.encode("utf-8-sig"))
    assert imported(tmp_path / "constructs.td").models == constructs.models


AWKWARD = r"""def op; def "2nd"; class Base; class Derived : Base;
multiclass Inner { def _a : Derived; }
multiclass Outer {
  defm _b : Inner; }
defm Nested : Outer;
def Values {
  string quoted = "say \"a\", then  |b| c";
  string empty = "";
  string unset = ?;
  int negative = -3;
  bits<3> mask = 6;
  list<string> words = ["a, b", "[x]", "q\"q", ""];
  list<list<int>> rows = [[1, 2], []];
  dag tree = (op "(A|B)r[^,]$":$text, (op !cast<Base>("Nested_b_a")), [1]:$list, ?:$hole, 2nd);
  dag unnamed = !dag(op, [1, 2], ["", "b"]);
  code body = [{
    int negative = 1;

    return a[{0}.size()] | b;
  }];
}"""


def plain(value):
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return getattr(value, "name", value)


@pytest.mark.parametrize("version", [14, 19, 22])
def test_the_listing_of_each_llvm_is_read_as_its_json_is(tmp_path, version):
    (tmp_path / "a.td").write_text(AWKWARD)
    command = [f"llvm-tblgen-{version}", "--dump-json", tmp_path / "a.td", "-o", tmp_path / "a.json"]
    subprocess.run(command, check=True)
    listed, dumped = load_records(tmp_path / "a.td", tblgen=command[0]), load_records(tmp_path / "a.json")
    for field in ["quoted", "empty", "unset", "negative", "mask", "words", "rows", "tree", "unnamed", "body"]:
        assert plain(listed["Values"].value(field)) == plain(dumped["Values"].value(field))
    assert [(each.name, each.place) for each in listed.of_class("Base")] == [("Nested_b_a", "a.td:5")]


def test_the_headers_of_the_enclosing_llvm_tree_come_before_the_installed_ones(tmp_path):
    (tmp_path / "include/llvm/Target").mkdir(parents=True)
    (tmp_path / "include/llvm/Target/Target.td").write_text("def FromTheTree;")
    (tmp_path / "lib/Target/Toy").mkdir(parents=True)
    (tmp_path / "lib/Target/Toy/Sibling.td").write_text("def FromBeside;")
    (tmp_path / "lib/Target/Toy/Toy.td").write_text('include "llvm/Target/Target.td"\ninclude "Sibling.td"')
    records = load_records(tmp_path / "lib/Target/Toy/Toy.td")
    assert "FromTheTree" in records and records["FromBeside"].place == "Sibling.td:1"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.td", b"def A;\ndef B : Missing;", r"a\.td:2:9: error: Couldn't find class 'Missing'"),
        ("a.td", b'include "gone.td"', r"(?s)gone\.td.*-I"),
        ("a.td", "def A;".encode("utf-16"), "save the file as UTF-8"),
        ("a.json", b"", "not a whole TableGen dump"),
        ("a.json", b'{"!instanceof": {"A": ["B', "not a whole TableGen dump"),
        ("a.json", b"[1]", "not a whole TableGen dump"),
        ("a.json", b'{"opcode": "ADD"}', "not a TableGen dump"),
        ("a.json", b'{"!tablegen_json_version": 2}', "version 2.*upgrade"),
    ],
)
def test_bad_input_names_the_file_and_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message) as raised:
        load_records(tmp_path / name)
    assert str(raised.value).startswith(str(tmp_path / name))


def test_a_missing_program_or_include_path_is_named(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="nowhere is not a directory"):
        load_records(TARGETS / "base.td", [tmp_path / "nowhere"])
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="needs llvm-tblgen"):
        load_records(TARGETS / "base.td")


@pytest.fixture(scope="module")
def target_records(dump):
    """The dump without the records of LLVM's headers that the target does not refer to."""
    records = json.loads(dump)
    own = {name for name, each in records.items() if name[0] != "!" and "constructs.td" in str(each["!locs"])}
    generic = set(records["!instanceof"]["StandardPseudoInstruction"]) - {"COPY"}
    records["!instanceof"]["Instruction"] = sorted(set(records["!instanceof"]["Instruction"]) - generic)
    return {name: each for name, each in records.items() if name not in generic}, sorted(own)


@given(st.data())
def test_a_damaged_record_is_an_input_error_or_is_harmless(target_records, data):
    records, own = target_records
    name = data.draw(st.sampled_from(own))
    field = data.draw(st.sampled_from(sorted(records[name])))
    other = {"kind": "def", "def": data.draw(st.sampled_from([name, "gone", *own]))}
    damage = data.draw(st.sampled_from([None, -3, "text", [], [[]], {}, {"kind": "dag"}, other, [other]]))
    damaged = json.dumps({**records, name: {**records[name], field: damage}}).encode()
    try:
        assert import_records(Records(JsonDump(damaged, "damaged.json"), "damaged.json")).cpus
    except InputError as error:
        assert ".td:" in str(error) or "damaged.json" in str(error)
