"""Properties of the writers: whatever a record holds, its file is well formed and gives it back."""

import csv
import io
import json
from html.parser import HTMLParser
from types import SimpleNamespace
from xml.etree import ElementTree

import pyperf
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from results.saved import ADD, foreign, measured, snippet

from pyexegesis.api.report import load_results, write_accepted, write_html, write_junit
from pyexegesis.api.results import read_results
from pyexegesis.cli.compat import command as compat
from pyexegesis.cli.compat.analysis import analyse
from pyexegesis.formats.exegesis_yaml import write_yaml
from pyexegesis.formats.pyperf_json import write_pyperf
from pyexegesis.formats.writing import write_records
from pyexegesis.model import predicates, types
from pyexegesis.model.serial import ValueReader, ValueWriter
from pyexegesis.patch.syntax import comment, definition, identifier
from pyexegesis.tablegen.source.document import Document

HOSTILE = ["</script>", "<b>", "&amp;", "]]>", "=1", "---", "*/", "def X;", *"'\"\\#:,; \n\r\0\u00e9\u2028x"]
TEXTS = st.lists(st.sampled_from(HOSTILE), min_size=1, max_size=6).map("".join)
VALUES = st.integers(1, 10**6).map(lambda number: number / 1000)
MODES = st.sampled_from(["latency", "inverse_throughput"])
RECORDS = st.lists(
    st.builds(
        measured,
        st.sampled_from([ADD, "IMUL64rr RAX RAX RCX", "ADD64ri8 RAX RAX i_0x-8"]),
        MODES,
        VALUES,
        bound=st.sampled_from(["exact", "upper"]),
        notes=st.tuples(TEXTS),
    )
    | st.builds(snippet, st.just([ADD, ADD]), VALUES, MODES, name=TEXTS, function=st.none() | TEXTS),
    min_size=1,
    max_size=4,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("any")


def results_of(records, folder, **options):
    write_records([each.as_record() for each in records], "jsonl", folder / "records")
    return load_results([folder / "records"], **options, warn=pytest.fail)


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names = []
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.names.append(tag)


@settings(max_examples=30)
@given(RECORDS, st.sampled_from(["json", "jsonl", "csv"]))
def test_our_own_formats_give_back_every_field(folder, records, output_format):
    write_records([each.as_record() for each in records], output_format, folder / "written")
    assert read_results([folder / "written"], pytest.fail) == records


@settings(max_examples=30)
@given(RECORDS)
def test_our_yaml_is_yaml_and_gives_back_what_a_verdict_needs(folder, records):
    with open(folder / "written", "w") as stream:
        write_yaml(records, stream)
    assert len(list(yaml.load_all((folder / "written").read_text(), yaml.CBaseLoader))) == len(records)
    for written, read in zip(records, read_results([folder / "written"], pytest.fail), strict=True):
        for field in ("opcode", "mode", "value", "bound", "instructions", "name", "function"):
            assert getattr(read, field) == getattr(written, field)


@settings(max_examples=20)
@given(RECORDS)
def test_pyperf_reads_every_value(records):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pyexegesis.formats.pyperf_json.system_metadata", dict)  # which is slow
        write_pyperf(records, stream := io.StringIO())
    suite = pyperf.BenchmarkSuite.loads(stream.getvalue())
    assert [each.mean() for each in suite] == [each.value for each in records]


@settings(max_examples=20)
@given(RECORDS)
def test_junit_is_xml_with_a_case_for_each_record(folder, records):
    write_junit(results := results_of(records, folder), folder / "written")
    assert len(ElementTree.parse(folder / "written").findall(".//testcase")) == len(results.review.checked)


@settings(max_examples=20)
@given(RECORDS)
def test_the_findings_that_were_written_are_accepted(folder, records):
    (folder / "accepted").unlink(missing_ok=True)
    write_accepted(results := results_of(records, folder), folder / "accepted")
    again = load_results([folder / "records"], accepted=folder / "accepted", warn=lambda _: None)
    assert [each.state for _, each in again.review.findings] == ["accepted"] * len(results.review.findings)


@settings(max_examples=8)
@given(TEXTS)
def test_no_name_adds_an_element_to_the_report(folder, name):
    def tags(name):
        records = [snippet([ADD, ADD], 9.0, name=name, function=name, notes=(name,))]
        write_html(results_of(records, folder), folder / "written", lambda _: None)
        return Tags((folder / "written").read_text()).names

    assert tags("f" + name) == tags("f")


@settings(max_examples=10)
@given(TEXTS)
def test_any_config_stays_text_in_compats_analysis(folder, config):
    def analysed(config):
        (folder / "in").write_text(foreign(ADD, latency=9).replace("''", json.dumps(config), 1) * 3)
        flags = [f"-analysis-{name}-output-file={folder / name}" for name in ("clusters", "inconsistencies")]
        context = compat.make_context("compat", [f"-benchmarks-file={folder / 'in'}", *flags])
        analyse(SimpleNamespace(**context.params))
        with open(folder / "clusters", newline="") as file:
            return list(csv.reader(file))[1][2], Tags((folder / "inconsistencies").read_text()).names

    assert analysed(f"x{config}x") == (f"x{config}x", analysed("x")[1])


@given(TEXTS, TEXTS)
def test_no_name_or_remark_becomes_a_tablegen_statement(name, remark):
    lines = [*comment(remark), *definition(f"A{identifier(name)}", "SchedWriteRes<[]>", ["Latency = 2"])]
    assert [each.kind for each in Document("\n".join(lines)).statements] == ["def"]


@given(
    st.recursive(
        st.none() | st.integers() | st.text(max_size=40) | st.frozensets(st.text("ab", max_size=2)),
        lambda inner: (
            st.tuples(inner, inner) | st.builds(predicates.Not, inner) | st.builds(types.Invalid, inner)
        ),
        max_leaves=8,
    )
)
def test_a_models_values_are_read_as_they_were_stored(value):
    writer = ValueWriter()
    encoded, entries = json.loads(json.dumps([writer.encode(value), writer.shared_entries()]))
    decoded = ValueReader(entries).decode(encoded)
    assert decoded == value and type(decoded) is type(value)
