import json
import shutil
from pathlib import Path

import pytest

from pyexegesis.api.counters import counters, list_counters
from pyexegesis.counters import libpfm
from pyexegesis.counters.events import Encoding, builtin_encoding
from pyexegesis.counters.generate import generate
from pyexegesis.counters.tables import bundled_path, bundled_tables
from pyexegesis.errors import InputError
from pyexegesis.host import ARCH
from pyexegesis.isa import ARCHES
from pyexegesis.sched.models import load_models
from pyexegesis.targets.names import CPU_ALIASES
from pyexegesis.targets.processor import resolve

SOURCES = Path(__file__).resolve().parents[2] / "counters"
# The CPUs whose LLVM table names an event or a resource that does not exist.
CORRECTED = (
    "alderlake bdver3 bdver4 btver1 goldmont goldmont-plus icelake-client icelake-server lunarlake prescott "
    "rocketlake sandybridge sapphirerapids tigerlake tremont yonah znver3 znver4 znver5"
)


def packaged_libpfm_encodings():
    return {
        record["source"].removeprefix("libpfm4 "): Encoding.from_record(record)
        for table in bundled_tables("x86_64").emitted["tables"]
        for record in table["encodings"].values()
        if record["source"].startswith("libpfm4 ")
    }


@pytest.mark.parametrize("arch", ARCHES)
def test_the_packaged_tables_are_not_stale(arch):
    # libpfm's own answers are checked apart, since only its x86 build has them.
    generated = generate(SOURCES / arch, arch, packaged_libpfm_encodings().get)
    assert generated == Path(bundled_path(arch)).read_text(), "run scripts/generate_counters.py"


def test_the_packaged_encodings_are_libpfms():
    if ARCH != "x86_64":
        pytest.skip("libpfm has x86 events only on an x86 host")
    packaged = packaged_libpfm_encodings()
    assert {event: libpfm.encode(event) for event in packaged} == packaged


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            "\nLoad =",
            "\nLaod =",
            r"amd-zen.toml:\d+: the model of znver3 lacks .*Zn3Laod.*did you mean Zn3Load",
        ),
        ('["znver3"]', '["znver33"]', r"amd-zen.toml:\d+: unknown CPU"),
        ("div_op_count", "guessed", r"amd-zen.toml:\d+: no source encodes guessed"),
        ("# Zen. ", 'target = "AMD"\n#', r"target.toml:\d+: several targets.*amd-zen.toml:1"),
    ],
)
def test_the_generator_refuses_faulty_sources(old, new, cause, tmp_path):
    zen = shutil.copytree(SOURCES / "x86_64", tmp_path / "x86_64") / "amd-zen.toml"
    zen.write_text(zen.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        generate(zen.parent, "x86_64", packaged_libpfm_encodings().get)


def test_llvms_tables_are_kept_where_they_are_right(reference):
    llvm = json.loads((reference / "llvm22-pfm-counters.json").read_text())["X86"]
    encodings = json.loads((reference / "libpfm-encodings.json").read_text())
    del llvm[""]
    differing = set()
    for cpu, theirs in llvm.items():
        ours = counters(cpu, arch="x86_64")
        assert ours["cpu"] == cpu and not ours["fallback"]
        if any(ours[key] != theirs[key] for key in theirs):
            differing.add(cpu)
        for event, expected in encodings[cpu].items():
            if expected and event in ours["encodings"]:
                assert ours["encodings"][event].items() >= expected.items(), (cpu, event)
    assert len(llvm) == 60 and differing == set(CORRECTED.split())


def test_every_cpu_has_encoded_events_and_real_resources():
    records = list(list_counters())
    listed = {(record["arch"], record["cpu"]) for record in records}
    assert listed >= {(arch, cpu) for arch in ARCHES for cpu in load_models(arch).cpus}
    for record in records:
        assert record["cycles"] and all(each["source"] for each in record["encodings"].values())
        assert record["issue"].keys() <= resolve(record["cpu"], record["arch"]).model.resources.keys()


def test_an_alias_has_its_cpus_table():
    for alias, cpu in CPU_ALIASES.items():
        assert counters(alias)["table"] == counters(cpu)["table"]


@pytest.mark.parametrize(
    ("cpu", "cycles", "uops"),
    [
        *((cpu, 0x3C, 0x1AE) for cpu in ("raptorlake", "meteorlake", "emeraldrapids", "graniterapids")),
        *((cpu, 0x3C, 0x1AE) for cpu in ("arrowlake", "pantherlake", "novalake", "diamondrapids")),
        ("CooperLake", 0x3C, 0x10E),
        ("sierraforest", 0x3C, 0x0E),
        ("znver5:avx2-", 0x76, 0xC1),
        *((cpu, 0x11, 0x3A) for cpu in ("neoverse-v2", "neoverse-n3", "grace", "ampere1", "cortex-a720")),
        ("neoverse-n1", 0x11, None),
    ],
)
def test_recent_cpus(cpu, cycles, uops):
    record = counters(cpu)
    configs = {event: int(each["config"], 16) for event, each in record["encodings"].items()}
    assert (configs[record["cycles"]], configs.get(record["uops"]), record["fallback"]) == (
        cycles,
        uops,
        False,
    )


@pytest.mark.parametrize(
    ("cpu", "encoding"),
    [("arm-41-fff", (4, "0x11")), ("saphira", (4, "0x11")), ("authenticamd-27-0", (0, "0x0"))],
)
def test_an_unlisted_cpu_falls_back_and_says_so(cpu, encoding):
    record = counters(cpu)
    cycles = record["encodings"][record["cycles"]]
    assert (cycles["type"], cycles["config"]) == encoding
    assert record["fallback"] and "falls back" in record["notes"][0]


@pytest.mark.parametrize(
    "event",
    ["CYCLES", "perf::PERF_COUNT_SW_TASK_CLOCK", "ref-cycles", "DTLB-STORE-MISSES", "LLC-PREFETCHES", "cs"],
)
def test_generic_events_are_encoded_as_libpfm_does(event):
    assert builtin_encoding(event)[:3] == libpfm.encode("perf::" + event.removeprefix("perf::"))[:3]


def test_the_command(cli):
    assert "0x1ae" in cli("counters", "meteorlake").stdout
    assert "neoverse-v2" in cli("counters", "--list", "--arch", "aarch64").stdout
    assert cli("counters", "--format", "jsonl").records[0]["cycles"]
    assert "did you mean znver" in cli("counters", "znvre3", expect=2).stderr
    cli("counters", "znver3", "--list", expect=2)
