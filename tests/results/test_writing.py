import pathlib
import subprocess
import sys

import pyperf
import pytest
import yaml
from results.saved import ADD, measured, sample_records, snippet

from pyexegesis.api.analyze import judge_again
from pyexegesis.api.results import read_results
from pyexegesis.errors import MeasurementError
from pyexegesis.formats.exegesis_yaml import write_yaml
from pyexegesis.formats.measurements import result_of
from pyexegesis.formats.pyperf_json import write_pyperf

RECORDS = sample_records()


def save(write, records, path):
    with open(path, "w") as stream:
        write(records, stream)
    return path


def test_yaml_reads_back_with_its_bounds_paths_and_verdicts(tmp_path):
    read = read_results([save(write_yaml, RECORDS, tmp_path / "r.yaml")], pytest.fail)

    def essence(records):
        return {
            (r.opcode, r.mode): (
                r[6:12],
                r.ports,
                r.validation,
                r.instructions,
                [p[:6] for p in r.paths or ()],
            )
            for r in judge_again(records)
        }

    assert essence(read) == essence(RECORDS[:-1])


def test_a_standard_parser_reads_negative_immediates_and_validation(tmp_path):
    records = [RECORDS[1], RECORDS[1]._replace(validation={}, status="unstable", reason="it's: #odd\n")]
    documents = list(yaml.safe_load_all(save(write_yaml, records, tmp_path / "r.yaml").read_text()))
    assert [document["key"]["instructions"] for document in documents] == [["ADD64ri8 RAX RAX i_0x-8"]] * 2
    assert documents[0]["measurements"] == [{"key": "latency", "value": 1.02, "per_snippet_value": 1.02}]
    assert [document["error"] for document in documents] == ["", "it's: #odd "]


@pytest.mark.parametrize("version", [14, 19, 22])
@pytest.mark.parametrize("mode", ["latency", "inverse_throughput", "uops"])
def test_llvm_exegesis_reads_our_yaml(tmp_path, version, mode):
    records = [record for record in RECORDS if record.mode == mode]
    ports = {"SKLPort1": 1.0} if mode == "uops" else None
    values = {"XMM0": "0x" + "3f800000" * 4, "[0x1000]": "0x1", "DF": "0x1"}
    records.append(
        measured("MULPSrr XMM0 XMM0 XMM1", mode, 3.0, "skylake:avx2-", initial_values=values, ports=ports)
    )
    records.append(measured(ADD, mode, None, status="failed", reason="SIGILL: at 'add'"))
    path = save(write_yaml, records, tmp_path / "r.yaml")
    flags = ["--analysis-clusters-output-file=-", "--analysis-numpoints=1", f"--benchmarks-file={path}"]
    done = subprocess.run(
        [f"llvm-exegesis-{version}", "--mode=analysis", *flags], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert f"Parsed {sum(bool(record.instructions) for record in records)} benchmark points" in done.stdout
    assert ",3.00\n" in done.stdout


def test_pyperf_loads_cycles_as_plain_numbers(tmp_path):
    path = save(write_pyperf, [*RECORDS, RECORDS[0]], tmp_path / "r.json")
    suite = pyperf.BenchmarkSuite.load(str(path))
    assert suite.get_benchmark("ADD64rr/latency").get_values() == (1.0, 1.01)
    assert suite.get_benchmark("ADD64rr/latency/op2->EFLAGS.CF").get_metadata()["bound"] == "upper"
    assert {benchmark.get_unit() for benchmark in suite} == {"integer"}
    for arguments in (
        ["stats", path],
        ["compare_to", path, save(write_pyperf, RECORDS, tmp_path / "s.json")],
    ):
        done = subprocess.run([sys.executable, "-m", "pyperf", *arguments], capture_output=True, text=True)
        assert done.returncode == 0 and "ADD64rr/latency" in done.stdout, done.stderr


def test_pyperf_cannot_be_empty(tmp_path):
    with pytest.raises(MeasurementError, match="no value"):
        save(write_pyperf, RECORDS[-1:], tmp_path / "r.json")


def test_a_snippet_has_one_name_in_every_format(tmp_path):
    record = snippet(["ADD64ri8 RAX RAX i_0x1"], 1.0, asm=("addq $1, %rax", "1:"))
    (read,) = read_results([save(write_yaml, [record], tmp_path / "r.yaml")], pytest.fail)
    assert result_of(read).observation.subject == result_of(record).observation.subject


def test_a_released_yaml_file_names_its_snippets_as_json_does():
    folder = pathlib.Path(__file__).parents[1] / "released/files"
    from_yaml, from_json = (
        {result_of(each).observation.subject for each in read_results([folder / name]) if not each.opcode}
        for name in ("results.yaml", "results.jsonl")
    )
    assert from_yaml == from_json


def test_yaml_keeps_a_snippets_prefix_for_its_verdict(tmp_path):
    record = snippet(["STOSB RDI"], 10.0, asm=("rep stosb %al, %es:(%rdi)",))
    (judged,) = judge_again(read_results([save(write_yaml, [record], tmp_path / "r.yaml")], pytest.fail))
    assert judged.verdict == "inconclusive"
