"""The perf meter against Linux: recorded sysfs trees, and software events, which any host has."""

import errno
import os
import struct

import pytest
from counters.recorded_sysfs import use_sysfs

from counters import recorded_sysfs as trees
from pyexegesis import host
from pyexegesis.arch.detection import Host
from pyexegesis.counters.events import builtin_encoding
from pyexegesis.counters.lookup import Catalogue
from pyexegesis.measure.perf.kernel import Placement, placement_in
from pyexegesis.measure.perf.pmu import Pmu, explain, find_pmu

MULTIPLY = {"x86_64": "IMUL64rr", "aarch64": "SMULHrr"}[host.ARCH]


@pytest.mark.parametrize(
    ("tree", "core", "pmu"),
    [
        (trees.ALDER_LAKE, 9, Pmu("cpu_atom", 10, hybrid=True)),
        (trees.ALDER_LAKE, 7, Pmu("cpu_core", 4, hybrid=True)),
        (trees.BIG_LITTLE, 6, Pmu("armv8_cortex_a76", 9, hybrid=True)),
        (trees.GRAVITON, 63, Pmu("armv8_pmuv3_0", 8)),
        (trees.RYZEN, 3, Pmu("cpu", 4)),
        (trees.VIRTUAL_MACHINE, 0, None),
    ],
)
def test_the_pmu_of_a_core(tree, core, pmu, tmp_path, monkeypatch):
    use_sysfs(tree, tmp_path, monkeypatch)
    assert find_pmu(core) == pmu


def test_hybrid_events_name_their_pmu():
    atom = Pmu("cpu_atom", 10, hybrid=True)
    assert atom.address(builtin_encoding("r3c"))[:2] == (10, 0x3C)
    assert atom.address(builtin_encoding("branch-misses"))[:2] == (0, 10 << 32 | 5)
    assert atom.address(builtin_encoding("task-clock"))[:2] == (1, 1)
    assert Pmu("cpu", 4).address(builtin_encoding("branch-misses"))[:2] == (0, 5)


@pytest.mark.parametrize(("core_type", "uops", "ports"), [("performance", 0x1AE, 7), ("efficiency", 0x0E, 0)])
def test_each_kind_of_core_has_its_own_events(core_type, uops, ports):
    found = Host("x86_64", "raptorlake", "", "", core_type, frozenset(), frozenset())
    table = Catalogue().for_host(found)
    assert (table.encodings[table.uops].config, len(table.issue)) == (uops, ports)


@pytest.mark.parametrize(
    ("number", "pmu", "paranoia", "said", "unsaid"),
    [
        (errno.ENOENT, None, 2, "no PMU", "paranoid"),
        (errno.EACCES, Pmu("cpu", 4), 4, "perf_event_paranoid is 4", "no PMU"),
        (errno.EACCES, Pmu("cpu", 4), 3, "CAP_SYS_ADMIN", "CAP_PERFMON"),
        (errno.EACCES, None, 3, "no PMU", "seccomp"),
        (errno.EPERM, Pmu("cpu", 4), 2, "seccomp", "paranoid"),
        (errno.EPERM, Pmu("cpu", 4), 4, "PERFMON`), and run `sudo sysctl", "no PMU"),
        (errno.EACCES, Pmu("cpu", 4), 2, "security module", "paranoid"),
        (errno.ENOSYS, Pmu("cpu", 4), 2, "seccomp", "no PMU"),
        (errno.ENOSYS, None, None, "no perf_event_open", "seccomp"),
        (errno.EINVAL, Pmu("cpu_atom", 10), 2, "cpu_atom PMU", "no PMU"),
    ],
)
def test_refusals_are_told_apart(number, pmu, paranoia, said, unsaid):
    message = explain(OSError(number, os.strerror(number)), pmu, paranoia)
    assert said in message and unsaid not in message


@pytest.mark.parametrize(
    ("index", "capabilities", "expected"),
    [(0x40000002, 0b11110, Placement(0x40000001, 48)), (0, 0b11110, None), (1, 0b11010, None)],
)
def test_the_mapped_page_says_where_rdpmc_reads(index, capabilities, expected):
    page = struct.pack("IIIIqQQQH", 0, 0, 6, index, 1 << 47, 1000, 1000, capabilities, 48)
    assert placement_in(page) == expected


def measure(cli, tables, *more, expect=0):
    arguments = ["--mode", "throughput", "--opcode", MULTIPLY, "--source", "counters", "--format", "jsonl"]
    return cli("measure", *arguments, "--tables", tables, *more, expect=expect)


@pytest.mark.timing
def test_software_events_add_up(cli, software_tables):
    once = measure(cli, software_tables('cycles = "task-clock"\nvalidation.data-tlb-load-misses = "faults"'))
    twice = measure(cli, software_tables('cycles = "task-clock + cpu-clock"'))
    assert "software event" in once.stderr
    (first,), (second,) = once.records, twice.records
    assert (first["source"], first["validation"]) == ("counters", {"data-tlb-load-misses": 0})
    assert 0.02 < first["value"] < 5, "nanoseconds"
    assert second["value"] == pytest.approx(2 * first["value"], rel=0.35)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('instructions-retired = "faults"', "counted 0.00"),
        ('l1d-cache-load-misses = "cpu-clock"', "disturbed"),
    ],
)
@pytest.mark.timing
def test_validation_counters_reject_real_samples(cli, software_tables, line, cause):
    (record,) = measure(cli, software_tables(f'cycles = "task-clock"\nvalidation.{line}'), expect=3).records
    assert record["value"] is None and cause in record["reason"]


def test_a_counter_that_counts_nothing_is_refused(cli, software_tables):
    assert "counts nothing" in measure(cli, software_tables('cycles = "dummy"'), expect=3).stderr


def test_raw_events_open_on_the_pinned_cores_pmu(cli, software_tables, tmp_path, monkeypatch):
    """The efficiency core's PMU is given the software PMU's type, where event 1 is task-clock."""
    if host.detect().core_type:
        pytest.skip("this host is hybrid itself")
    core = host.topology.allowed_cores()[-1]
    tree = {
        "cpu_core/type": "4000",
        "cpu_core/cpus": "4000",
        "cpu_atom/type": "1",
        "cpu_atom/cpus": str(core),
    }
    use_sysfs({f"{trees.PMUS}/{name}": text for name, text in tree.items()}, tmp_path, monkeypatch)
    run = measure(cli, software_tables('cycles = "r1"'), "--core", core)
    (record,) = run.records
    assert record["value"] > 0 and "efficiency core" in record["host"]
    assert "efficiency core" in run.stderr or host.ARCH == "aarch64"


def test_check_says_which_events_count(cli, software_tables):
    tables = software_tables('cycles = "task-clock"\nuops = "dummy + mistyped"')
    records = cli("counters", "--check", "--tables", tables, "--format", "jsonl").records
    statuses = {record["event"]: record["status"] for record in records}
    assert statuses == {"task-clock": "counts", "dummy": "zero", "mistyped": "unavailable"}


def test_source_counters_agrees_with_check(cli):
    cycles = cli("counters", "--check", "--format", "jsonl").records[0]
    run = cli("measure", "--mode", "latency", "--opcode", MULTIPLY, "--source", "counters", expect=None)
    assert run.returncode == (0 if cycles["status"] == "counts" else 3)
    assert (cycles["reason"] or "") in run.stderr
