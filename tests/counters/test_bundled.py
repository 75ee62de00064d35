import shutil
import subprocess
from collections import defaultdict
from itertools import product
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from generators.counters import generate
from pyexegesis.api.counters import counters, list_counters
from pyexegesis.counters import libpfm
from pyexegesis.counters.events import Encoding, builtin_encoding
from pyexegesis.counters.tables import bundled_path, bundled_tables
from pyexegesis.errors import InputError
from pyexegesis.host import ARCH
from pyexegesis.isa import ARCHES
from pyexegesis.model.cpu_names import CPU_ALIASES
from pyexegesis.model.models import load_models
from pyexegesis.model.processor import resolve

SOURCES = Path(__file__).resolve().parents[2] / "counters"
# The CPUs whose LLVM table names an event or a resource that does not exist.
CORRECTED = (
    "alderlake bdver3 bdver4 btver1 goldmont goldmont-plus icelake-client icelake-server lunarlake prescott "
    "rocketlake sandybridge sapphirerapids tigerlake tremont yonah znver3 znver4 znver5"
)
# libpfm's name for each CPU's PMU, or for the nearest. Its x86-64 build has none for LLVM's other CPUs.
PMUS = {
    "core": "core2 penryn",
    "nhm": "corei7 nehalem",
    "wsm": "westmere",
    "snb": "sandybridge",
    "ivb": "ivybridge",
    "hsw": "haswell",
    "bdw": "broadwell",
    "skl": "skylake cannonlake",
    "skx": "skylake-avx512",
    "clx": "cascadelake",
    "icl": "icelake-client tigerlake rocketlake",
    "icx": "icelake-server",
    "spr": "sapphirerapids",
    "atom": "atom bonnell",
    "slm": "slm silvermont",
    "glm": "goldmont goldmont-plus",
    "tmt": "tremont",
    "knl": "knl",
    "knm": "knm",
    "amd64_k7": "athlon athlon-4 athlon-mp athlon-tbird athlon-xp",
    "amd64_k8_revb": "k8 opteron athlon64 athlon-fx",
    "amd64_k8_reve": "k8-sse3 opteron-sse3 athlon64-sse3",
    "amd64_fam10h_barcelona": "amdfam10 barcelona",
    "amd64_fam14h_bobcat": "btver1",
    "amd64_fam16h": "btver2",
    "amd64_fam15h_interlagos": "bdver1 bdver2 bdver3 bdver4",
    "amd64_fam17h_zen1": "znver1",
    "amd64_fam17h_zen2": "znver2",
    "amd64_fam19h_zen3": "znver3",
    "amd64_fam19h_zen4": "znver4",
}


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
        ("\ndiv_op_count = ", "\nother = ", r"amd-zen.toml:\d+: nothing says what div_op_count counts"),
        ("# Zen. ", 'target = "AMD"\n#', r"target.toml:\d+: several targets.*amd-zen.toml:1"),
    ],
)
def test_the_generator_refuses_faulty_sources(old, new, cause, tmp_path):
    zen = shutil.copytree(SOURCES / "x86_64", tmp_path / "x86_64") / "amd-zen.toml"
    zen.write_text(zen.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        generate(zen.parent, "x86_64", packaged_libpfm_encodings().get)


@pytest.fixture(scope="module")
def llvm_tables(tmp_path_factory):
    """The tables by CPU, from the library that llvm-exegesis 22 is built of."""
    folder = tmp_path_factory.mktemp("llvm-tables")

    def run(*command):
        return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout

    libraries = run("llvm-config-22", "--libdir").strip()
    symbol = "_ZN4llvm8exegesisL17X86CpuPfmCountersE"
    run("ar", "x", f"{libraries}/libLLVMExegesisX86.a", "Target.cpp.o")
    with open(folder / "Target.cpp.o", "rb") as file:
        (found,) = ELFFile(file).get_section_by_name(".symtab").get_symbol_by_name(symbol)
    run("objcopy", f"--redefine-sym={symbol}=tables", "--globalize-symbol=tables", "Target.cpp.o")
    sources = Path(__file__).with_name("llvm_tables.c"), "Target.cpp.o"
    linked = f"-L{libraries}", "-lLLVMExegesisX86", "-lLLVMExegesis", "-lLLVM", "-l:libpfm.so.4", "-lstdc++"
    run(
        "gcc",
        f"-DCPUS={found['st_size'] // 16}",
        *sources,
        *linked,
        "-lm",
        "-Wl,--gc-sections",
        "-o",
        "tables",
    )
    tables = defaultdict(lambda: {"cycles": None, "uops": None, "issue": {}, "validation": {}})
    for line in run("./tables").splitlines():
        cpu, kind, name, event = line.split(",")
        tables[cpu][kind] = tables[cpu][kind] | {name: event} if name else event
    return dict(tables)


def test_llvms_tables_are_kept_where_they_are_right(llvm_tables):
    differing = set()
    for cpu, theirs in llvm_tables.items():
        ours = counters(cpu, arch="x86_64")
        assert ours["cpu"] == cpu and not ours["fallback"]
        if any(ours[key] != theirs[key] for key in theirs):
            differing.add(cpu)
    assert len(llvm_tables) == 60 and differing == set(CORRECTED.split())


def test_llvms_events_are_encoded_as_libpfm_does_on_their_cpu(llvm_tables):
    if ARCH != "x86_64":
        pytest.skip("libpfm has x86 events only on an x86 host")
    pmus = {cpu: pmu for pmu, cpus in PMUS.items() for cpu in cpus.split()}
    compared = 0
    for cpu, theirs in llvm_tables.items():
        ours = counters(cpu, arch="x86_64")["encodings"]
        sums = theirs["cycles"], theirs["uops"], *theirs["issue"].values(), *theirs["validation"].values()
        for event in ours.keys() & {event for each in sums if each for event in each.split(" + ")}:
            # The kernel's generic events are the ones with a hyphen.
            if expected := libpfm.encode(f"{'perf' if '-' in event else pmus.get(cpu)}::{event}"):
                assert Encoding.from_record(ours[event])[:3] == expected[:3], (cpu, event)
                compared += 1
    assert compared > 350, compared


def test_every_cpu_has_encoded_events_and_real_resources():
    records = list(list_counters())
    listed = {(record["arch"], record["cpu"]) for record in records}
    assert listed >= {(arch, cpu) for arch in ARCHES for cpu in load_models(arch).cpus}
    for record in records:
        assert record["cycles"] and all(each["source"] for each in record["encodings"].values())
        assert record["issue"].keys() <= resolve(record["cpu"], record["arch"]).model.resources.keys()


def test_every_event_says_what_it_counts_as_its_role_demands():
    for record in list_counters():
        events = record["events"]
        assert all(each["source"] for each in events.values())
        assert events[record["cycles"]]["counts"] == "cycles"
        assert not record["uops"] or events[record["uops"]]["counts"].endswith("uops")
        for kind, event in record["validation"].items():
            assert events[event]["counts"] in kind.split("-")


def test_a_counter_has_as_many_ports_as_its_resource_and_shares_those_that_it_shares():
    for cpu in bundled_tables("x86_64").cpus:
        table = bundled_tables("x86_64").counters(cpu)
        # These have three ports for a store's address, and borrow a model that has two.
        claims = {} if table.table in ("ArrowLake", "DiamondRapids") else table.claims
        ports = {name: {*claim.ports} for name, claim in claims.items() if claim.counts == "executed-uops"}
        model = resolve(cpu).model
        for one, other in product(ports, repeat=2):
            shared = model.units_of(one) & model.units_of(other)
            assert len(ports[one] & ports[other]) == sum(map(model.copies_of, shared)), (cpu, one, other)


@pytest.mark.parametrize(
    ("cpu", "resource", "ports"),
    [
        ("sandybridge", "SBPort23", (2, 3)),
        ("sapphirerapids", "SPRPort02_03_10", (2, 3, 10)),
        ("alderlake", "ADLPPort01_05_11", (1, 5, 11)),
        ("arrowlake", "ADLPPort07_08", (25, 26, 27)),
        ("lunarlake", "LNLPPort00_02_04", ()),
        ("znver4", "Zn4Load", ()),
    ],
)
def test_only_a_counter_of_every_uop_on_its_ports_names_them(cpu, resource, ports):
    claim = bundled_tables("x86_64").counters(cpu).claims[resource]
    assert (claim.ports, claim.is_numbered) == (ports, bool(ports))


def test_lunar_lake_has_every_validation_kind_that_llvm_gives_it(llvm_tables):
    ours = counters("lunarlake")
    assert ours["validation"].keys() == llvm_tables["lunarlake"]["validation"].keys()
    assert ours["encodings"][ours["validation"]["data-tlb-store-misses"]]["config"] == "0xe13"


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
    shown = cli("counters", "meteorlake").stdout
    assert "0x1ae" in shown and "executed-uops on 2,3,10" in shown and "Source: Intel" in shown
    assert "neoverse-v2" in cli("counters", "--list", "--arch", "aarch64").stdout
    assert cli("counters", "--format", "jsonl").records[0]["cycles"]
    assert "did you mean znver" in cli("counters", "znvre3", expect=2).stderr
    cli("counters", "znver3", "--list", expect=2)
