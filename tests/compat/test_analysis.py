import csv
import html
import random
import re
import subprocess

import pytest
from results.saved import ADD, foreign

MEMORY = "RDI i_0x1 %noreg i_0x0 %noreg"


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """llvm-exegesis's own snippets, with values that make clusters, noise and unstable opcodes."""
    opcodes = "ADD64rr,SUB32rr,IMUL64rr,MULPSrr,VADDPSYrr,POPCNT64rr,PSHUFDri,ADD64rm,ADDPDrm,NEG8r"
    flags = [
        "--mtriple=x86_64-pc-linux-gnu",
        "--mcpu=haswell",
        "--benchmark-phase=prepare-and-assemble-snippet",
    ]
    command = ["llvm-exegesis-22", "--mode=uops", f"--opcode-name={opcodes}", *flags]
    documents = subprocess.run(command, capture_output=True, text=True, check=True).stdout * 3
    chance = random.Random(4)

    def values(_):
        value = chance.choice([1, 1, 1, 1, 1, 2, chance.uniform(1, 4)]) + chance.uniform(0, 0.04)
        return (
            f"measurements:\n  - {{ key: NumMicroOps, value: {value:.3f}, per_snippet_value: 1 }}\nerror: ''"
        )

    path = tmp_path_factory.mktemp("sweep") / "uops.yaml"
    path.write_text(re.sub(r"measurements: +\[\]\nerror: .*", values, documents))
    return path


def clusters_in(text):
    """Without the numbers, which depend on the order in which unstable opcodes are met."""
    header, *rows = [row for row in csv.reader(text.replace("{vex3}\t", "").splitlines()) if row]
    numbers = {row[0] for row in rows}
    return header, sorted(sorted(row[1:] for row in rows if row[0] == number) for number in numbers)


def classes_in(page):
    def rows(part):
        found = re.findall(r'<tr class="(\w+)-cluster">(.*?)</tr>', part, re.S)
        return sorted(
            (kind, sorted(re.findall(r'">([^<>]+)</span> <span', row)), re.findall(r"\[[\d.;]+\]", row))
            for kind, row in found
        )

    parts = page.split('<div class="inconsistency">')[1:]
    return {re.search(r'(?:sched-class-name">|<p>\[)([^<]+)', part)[1]: rows(part) for part in parts}


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["-analysis-numpoints", "1", "-analysis-display-unstable-clusters"],
        ["--analysis-clustering=naive", "--analysis-display-unstable-clusters=true"],
        ["--analysis-filter=mem-only", "--analysis-clustering-epsilon=3"],
        ["--analysis-override-benchmark-triple-and-cpu", "--mcpu=znver3", "--mtriple=x86_64-pc-linux-gnu"],
    ],
    ids=" ".join,
)
def test_analysis_equals_that_of_llvm_exegesis(cli, sweep, tmp_path, flags):
    page = tmp_path / "page.html"
    flags = [*flags, "-mode=analysis", f"-benchmarks-file={sweep}", "-analysis-clusters-output-file", "-"]
    flags.append(f"--analysis-inconsistencies-output-file={page}")
    theirs = subprocess.run(["llvm-exegesis-22", *flags], capture_output=True, text=True, check=True)
    their_classes = classes_in(page.read_text())
    ours = cli("compat", *flags)
    assert ours.stdout.endswith("\n\n\nParsed 30 benchmark points\n")
    assert ours.stderr and theirs.stderr.endswith(ours.stderr)
    assert clusters_in(ours.stdout) == clusters_in(theirs.stdout)
    assert classes_in(page.read_text()) == their_classes != {}


@pytest.mark.parametrize(
    "flag", ["-analysis-clustering=naive", "-analysis-filter=reg-only", "-analysis-filter=mem-only"]
)
def test_variants_and_lea_are_grouped_as_by_llvm_exegesis(cli, tmp_path, flag):
    """A zero idiom is no unstable reading of its opcode, and LEA touches no memory."""
    latencies = {
        "XOR32rr ECX ECX EAX": 1,
        "XOR32rr EDI EDI EDI": 0.2,
        f"LEA64r RDI {MEMORY}": 3,
        f"MOV64rm RDI {MEMORY}": 5,
    }
    text = "".join(foreign(line, cpu="znver3", code="C3", latency=value) for line, value in latencies.items())
    (tmp_path / "r.yaml").write_text(text)
    flags = [
        flag,
        "-mode=analysis",
        f"-benchmarks-file={tmp_path}/r.yaml",
        "-analysis-clusters-output-file=-",
    ]
    flags.append("-analysis-numpoints=1")
    theirs = subprocess.run(["llvm-exegesis-22", *flags], capture_output=True, text=True, check=True)
    assert clusters_in(cli("compat", *flags).stdout) == clusters_in(theirs.stdout)


def page_for(cli, text):
    flags = ["--benchmarks-file=-", "--analysis-inconsistencies-output-file=-", "--analysis-numpoints=1"]
    return cli("compat", *flags, input=text).stdout


def test_a_group_counter_is_no_inconsistency(cli):
    text = foreign(f"PREFETCHNTA {MEMORY}", "uops", "znver1", ZnAGU=1.0, NumMicroOps=1.0) * 3
    assert classes_in(page_for(cli, text)) == {}
    assert classes_in(page_for(cli, text.replace("ZnAGU, value: 1.0", "ZnAGU, value: 2.0"))) != {}


def test_text_from_a_file_stays_text(cli):
    hostile = "=<script>alert(1)</script>"
    text = foreign(ADD, latency=5).replace("config:          ''", f"config:          '{hostile}'")
    page = page_for(cli, text)
    assert html.escape(hostile) in page and "<script>" not in page
    flags = ["--benchmarks-file=-", "--analysis-clusters-output-file=-", "--analysis-numpoints=1"]
    assert f",'{hostile}," in cli("compat", *flags, input=text).stdout


def test_files_that_cannot_be_analysed(cli):
    flags = ["compat", "--benchmarks-file=-", "--analysis-clusters-output-file=-"]
    assert "no benchmarks" in cli(*flags, input="").stderr
    two_cpus = foreign(ADD, latency=1) + foreign(ADD, cpu="znver3", latency=1)
    assert "several CPUs" in cli(*flags, input=two_cpus, expect=1).stderr
