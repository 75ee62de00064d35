"""What release 0.1.0 stored opens whole, through the documented commands and functions."""

import gzip
import json
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from validate.scripted import ScriptedMeasurer, states

from pyexegesis import host
from pyexegesis.api.compare import compare
from pyexegesis.api.counters import counters
from pyexegesis.api.history import list_runs, prune
from pyexegesis.api.predict import predict
from pyexegesis.api.report import load_results
from pyexegesis.api.results import read_results
from pyexegesis.api.stats import compare_stats
from pyexegesis.counters.lookup import Catalogue
from pyexegesis.stats.changes import read_stats
from pyexegesis.validate.history.database import Database

pytestmark = pytest.mark.usefixtures("stored")
FORMATS = ("json", "jsonl", "csv")


def lines(name):
    data = Path(name).read_bytes()
    return [
        json.loads(line) for line in (gzip.decompress(data) if name.endswith(".gz") else data).splitlines()
    ]


def assert_holds(now, then, place="records"):
    """Every value is still there. A later release may add keys, and has its own format version."""
    if isinstance(then, dict):
        for key in then.keys() - {"format_version"}:
            assert key in now, f"{place}.{key} is lost"
            assert_holds(now[key], then[key], f"{place}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{place}[{index}]")
    else:
        assert now == then, place


def only(record, keys):
    return {key: record[key] for key in keys.split()}


def read(name):
    return [record.as_record() for record in read_results([name], pytest.fail, keep_code=True)]


@pytest.mark.parametrize("suffix", FORMATS)
def test_results_keep_every_value(suffix):
    assert_holds(read(f"results.{suffix}"), lines("results.jsonl"))


def test_yaml_keeps_its_values_bounds_and_paths():
    records = [record for record in lines("results.jsonl") if record["status"] != "unsupported"]
    expected = [
        only(
            record, "opcode mode cpu arch host status reason source value uncertainty bound seed instructions"
        )
        | {"paths": record["paths"] and [only(path, "from to value bound case") for path in record["paths"]]}
        for record in records
    ]
    expected.sort(key=lambda record: record["mode"] == "uops")  # as they were written
    assert_holds(read("results.yaml"), expected)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_validations_records_keep_their_findings_and_repeats(cli, suffix):
    expected = lines("validate.jsonl")
    assert sum("repeats" in record["details"] for record in expected) > 3
    for record in expected:
        # A state is relative to a baseline, and a file has none.
        record["findings"] = [only(found, "path value model") for found in record["findings"]]
    assert_holds(cli("report", f"validate.{suffix}", "--format=jsonl").records, expected)


def test_a_history_keeps_its_runs(cli):
    assert_holds(
        cli("history", "list", "--db=history.db", "--format=jsonl").records, lines("history-runs.jsonl")
    )


def test_a_history_keeps_every_record_and_finding(cli):
    runs = [cli("report", run, "--db=history.db", "--format=jsonl").records for run in range(1, 7)]
    assert_holds([record for run in runs for record in run], lines("history-records.jsonl.gz"))


def test_a_historys_runs_can_be_compared_and_pruned():
    changed = compare("3", "4", db="history.db", warn=lambda message: None).changes
    assert {change["opcode"] for change in changed} == {"IMUL64rr"}
    prune("history.db", names=["1", "6"])
    assert [run["run"] for run in list_runs("history.db")] == [2, 3, 4, 5]


def test_a_new_night_is_set_against_the_stored_baseline():
    hardware = {
        ("MOV64rm", "latency"): {"op1.base->op0": 4},
        ("IMUL64rr", "latency"): 5,
        ("IMUL64rr", "inverse_throughput"): 0.333,
    }
    assert states(ScriptedMeasurer(hardware, ["znver4"]).night("history.db")) == {
        "MOV64rm latency op1.base->op0": "known",
        "IMUL64rr latency op1->op0": "new",
        "IMUL64rr inverse_throughput": "known",
    }
    assert_holds(list_runs("history.db")[:6], lines("history-runs.jsonl"))


def test_a_migrated_history_answers_queries_as_it_did(cli):
    def rows():
        with closing(sqlite3.connect("history.db")) as connection:
            return connection.execute("PRAGMA user_version").fetchone()[0], [
                ([column[0] for column in cursor.description], Counter(cursor))
                for table in ("hosts", "records", "batches", "repeats", "findings", "baselines", "mine")
                if (cursor := connection.execute(f"SELECT * FROM {table}"))
            ]

    with closing(sqlite3.connect("history.db")) as connection:
        connection.execute(
            "CREATE VIEW mine AS SELECT started, value, model FROM records JOIN runs ON runs.id = run"
            " WHERE opcode = 'IMUL64rr' AND mode = 'latency' ORDER BY run"
        )
    version, before = rows()
    with Database("history.db", create=True):
        assert (version, rows()) == (1, (2, before)) and all(found for _, found in before)
    test_a_history_keeps_every_record_and_finding(cli)


@pytest.mark.timing
def test_a_history_takes_a_night_of_this_host(cli):
    opcode = {"x86_64": "SUB64rr", "aarch64": "SUBXrs"}[host.ARCH]
    cli("validate", "--mode=latency", "--opcode", opcode, "--db=history.db", "--resume", expect=None)
    *old, new = list_runs("history.db")
    assert (len(old), new["state"], new["records"]) == (6, "finished", 1)


def test_an_accepted_file_accepts_its_findings():
    review = load_results(["validate.jsonl"], accepted="accepted.txt", warn=pytest.fail).review
    assert [standing.state for standing in review.standings.values()] == ["accepted"] * 8


def test_a_model_gives_the_same_figures_and_counters():
    assert_holds(
        list(predict(all_opcodes=True, model="planted.model", cpu="planted")),
        lines("planted-predictions.jsonl"),
    )
    assert_holds(counters("planted", model="planted.model"), {"table": "PlantedCounters", "uops": "rc1"})
    assert {change["opcode"] for change in compare("mended.model", "planted.model").changes} == {"IMUL64rr"}


def test_a_model_equals_a_new_import_of_its_source(cli):
    cli("model", "import", "planted.td", "--output=again.model")
    assert compare("planted.model", "again.model").changes == []


def test_a_counter_table_keeps_every_counter():
    expected = {
        "cycles": "cycles",
        "uops": "rc1",
        "issue": {"Zn3Load": "loads", "Zn3LSU": "loads + r229"},
        "validation": {"instructions-retired": "instructions"},
        "encodings": {"loads": {"type": 4, "config": "0x129", "source": "bring-up notes"}},
        "notes": ["not yet checked on hardware"],
    }
    assert_holds(counters("znver3", tables="counters.toml"), expected)
    assert counters("znver2", tables="counters.toml")["table"] == "Zen"


def test_a_counter_table_still_counts_the_uops_on_each_resource():
    claims = Catalogue("counters.toml").for_cpu("znver3", "x86_64", is_host=True).claims
    assert {(claim.counts, len(claim.ports), claim.is_numbered) for claim in claims.values()} == {
        ("executed-uops", 3, False)
    }


@pytest.mark.parametrize("suffix", FORMATS)
def test_stats_keep_every_figure(suffix):
    figures = "instructions static_cycles stall_cycles loop_weighted_cycles spills stack_bytes"
    assert compare_stats(f"stats.{suffix}", "stats.jsonl", pytest.fail) == []
    found, stored = (
        [[record[key] for key in figures.split()] for record in records]
        for records in (read_stats(f"stats.{suffix}"), lines("stats.jsonl"))
    )
    assert found == stored
