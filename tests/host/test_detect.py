import ctypes
import os
import struct

import pytest
from counters.recorded_sysfs import use_sysfs

from counters import recorded_sysfs as trees
from pyexegesis import host
from pyexegesis.arch import load_arch
from pyexegesis.arch.aarch64 import detection as aarch64
from pyexegesis.arch.x86_64 import detection as x86_64
from pyexegesis.counters.lookup import Catalogue
from pyexegesis.errors import InputError
from pyexegesis.host import code, topology
from pyexegesis.model.processor import host_warnings, resolve
from pyexegesis.tables import load_isa

EVERYTHING = 0xFFFFFFFF


def cpuid(vendor, version, last_leaf=0x24, leaves=()):
    """A CPU that sets every feature bit, except in `leaves`."""
    ebx, edx, ecx = struct.unpack("3I", vendor.encode())
    known = {0: (last_leaf, ebx, ecx, edx), 1: (version, 0, EVERYTHING, EVERYTHING), **dict(leaves)}
    return lambda leaf, _: known.get(leaf, (EVERYTHING,) * 4)


def x86(vendor, version, xcr0=(1 << 63) - 1, **more):
    return x86_64.identify(cpuid(vendor, version, **more), xcr0, hwcap2=2)


def test_this_host_agrees_with_llvm():
    from llvmlite import binding

    found, llvm = host.detect(), binding.get_host_cpu_features()
    assert found.name in (binding.get_host_cpu_name(), None) or found.core_type
    # LLVM reports some features that the kernel has not enabled, never the other way round.
    assert not {name for name in found.features if llvm.get(name) is False}
    assert {name for name, present in llvm.items() if present} - found.features <= {
        name for name in llvm if name.startswith("amx") or name in ("kl", "widekl", "lwp", "fsgsbase")
    }


@pytest.mark.parametrize(
    ("vendor", "version", "name"),
    [
        ("AuthenticAMD", 0xA00F11, "znver3"),
        ("AuthenticAMD", 0xA10F11, "znver4"),
        ("AuthenticAMD", 0xB00F21, "znver5"),
        ("AuthenticAMD", 0xB50F00, None),
        ("AuthenticAMD", 0x600F20, "bdver2"),
        ("GenuineIntel", 0x806F8, "sapphirerapids"),
        ("GenuineIntel", 0x5065B, "cooperlake"),
        ("GenuineIntel", 0x400F10, "diamondrapids"),
        ("GenuineIntel", 0xD0670, "raptorlake"),
        ("GenuineIntel", 0xB0650, "meteorlake"),
        ("GenuineIntel", 0xF06F0, None),
        ("HygonGenuine", 0x900F01, None),
    ],
)
def test_x86_names(vendor, version, name):
    assert x86(vendor, version).name == name


def test_x86_features_need_their_state_and_their_leaf():
    no_zmm = x86("GenuineIntel", 0x50654, xcr0=7)
    assert no_zmm.name == "skylake-avx512"
    assert "avx2" in no_zmm.features and {"avx512f", "avx10.1", "amx-tile", "egpr"} <= no_zmm.lacks
    assert "bmi" in x86("GenuineIntel", 0x206A7, last_leaf=5).lacks
    assert "avxvnni" in x86("GenuineIntel", 0x806F8, leaves={7: (0, *[EVERYTHING] * 3)}).lacks
    assert "avx10.2" in x86("GenuineIntel", 0xA06D1, leaves={0x24: (0, 1, 0, 0)}).lacks


@pytest.mark.parametrize(
    ("version", "native_model", "is_hybrid", "label"),
    [
        (0xB0671, 0x20000001, True, "raptorlake (efficiency core)"),
        (0xB0671, 0x20000001, False, "raptorlake (efficiency core)"),
        (0xB0671, 0x40000001, False, "raptorlake"),
        (0xB06E0, 0x20000001, False, "gracemont"),
        (0xA06A4, 0x20000002, True, "meteorlake (efficiency core)"),
        (0xC0652, 0x20000003, True, "arrowlake (efficiency core)"),
        (0xC0652, 0x20000002, True, "arrowlake (low-power core)"),
        (0x806A1, 0x40000000, True, "icelake-client (performance core)"),
    ],
)
def test_a_hybrid_core_names_its_type(version, native_model, is_hybrid, label):
    leaves = {7: (0, 0, 0, is_hybrid << 15), 0x1A: (native_model, 0, 0, 0)}
    assert x86("GenuineIntel", version, leaves=leaves).label == label


@pytest.fixture
def arrow_lake_h(monkeypatch):
    """Two cores of each of its three kinds, which answer CPUID. The process is on a small one."""
    native_models, affinity = [0x20000003, 0x40000003, 0x20000002] * 2, set(range(6))

    def run_cpuid(leaf, subleaf, address):
        core = native_models[min(affinity)]
        registers = cpuid("GenuineIntel", 0xC0652, leaves={0x1A: (core, 0, 0, 0)})(leaf, subleaf)
        ctypes.memmove(address, struct.pack("4I", *registers), 16)

    def pin(_, cores):
        affinity.clear()
        affinity.update(cores)

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(affinity))
    monkeypatch.setattr(os, "sched_setaffinity", pin)
    monkeypatch.setattr(code, "arch", lambda: load_arch("x86_64"))
    monkeypatch.setattr(code, "function", lambda *_: run_cpuid)
    monkeypatch.setattr(topology, "_first_core", lambda: 0)
    monkeypatch.setattr(topology, "_reported_kind", topology._reported_kind.__wrapped__)


@pytest.mark.parametrize("tree", [trees.RYZEN, trees.VIRTUAL_MACHINE], ids=["one PMU", "none"])
def test_cores_tell_their_kinds_to_a_kernel_that_does_not_know_them(
    tree, arrow_lake_h, tmp_path, monkeypatch
):
    use_sysfs(tree, tmp_path, monkeypatch)
    assert [topology.physical_cores(first) for first in (None, 0, 2)] == [[4, 1], [0, 3], [2, 5]]
    os.sched_setaffinity(0, {3, 5})
    assert topology.default_core() == 3


@pytest.mark.parametrize("core_type", ["efficiency", "low-power"])
def test_a_small_core_has_neither_the_large_ones_events_nor_its_model(core_type):
    found = x86("GenuineIntel", 0xC0652)._replace(core_type=core_type)
    assert Catalogue().for_host(found).table == "Gracemont"
    assert "describes performance cores" in host_warnings(resolve(found=found), found)[0]


def test_arrow_lake_u_has_the_port_events_of_redwood_cove():
    assert Catalogue().for_host(x86("GenuineIntel", 0xB0650)).claims["ADLPPort06"].ports == (6,)


def test_arm_cores():
    graviton2 = aarch64.identify(0x413FD0C1, [0x10119FFF, 0, 0])
    assert graviton2.name == "neoverse-n1"
    assert {"neon", "lse", "dotprod", "rcpc", "aes"} <= graviton2.features and "sve" in graviton2.lacks
    assert aarch64.identify(0xC00FAC30, [3, 2, 0]).name == "ampere1"
    assert aarch64.identify(0x410FFFF0, [3, 0, 0]).label == "arm-41-fff"


def test_detected_names_are_llvms():
    arms = [aarch64.identify(0x41 << 24 | part << 4, [0, 0, 0]) for part in range(0xD00, 0xDA0)]
    intels = [x86("GenuineIntel", 0x600 | model >> 4 << 16 | (model & 15) << 4) for model in range(256)]
    for found in arms + intels:
        isa = load_isa(found.arch)
        assert found.name in (None, *isa.cpus) and found.features | found.lacks <= isa.features.keys()


@pytest.mark.parametrize(
    ("tree", "cores", "first", "chosen", "kind"),
    [
        (trees.ALDER_LAKE, 16, 3, [3, 0, 4, 6], "performance"),
        (trees.ALDER_LAKE, 12, 9, [9, 8, 10, 11], "efficiency"),
        (trees.BIG_LITTLE, 8, 1, [1, 0, 2, 3], "efficiency"),
        (trees.ONE_PMU_FOR_THREE_KINDS, 6, 2, [2, 3], "efficiency"),
        (trees.GRAVITON, 3, 1, [1, 0, 2], None),
    ],
)
def test_one_thread_of_each_core_of_a_kind(tree, cores, first, chosen, kind, tmp_path, monkeypatch):
    use_sysfs(tree, tmp_path, monkeypatch)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)))
    own, default = map(topology.core_kind, (first, topology.default_core()))
    assert (topology.physical_cores(first), own and own.type) == (chosen, kind)
    assert (default and default.type) == (kind and "performance")


def test_detection_leaves_the_affinity_alone():
    before = topology.allowed_cores()
    host.detect(before[-1])
    assert topology.allowed_cores() == before
    with pytest.raises(InputError, match=f"choose from {before[0]}"):
        host.detect(100_000)


@pytest.mark.parametrize(("sve_bits", "usable"), [(128, False), (256, True)])
def test_f64mm_needs_vectors_of_256_bits(sve_bits, usable):
    found = aarch64.identify(0x410FD400, [1 << 22, 1 << 11, 0], sve_bits)
    assert ("f64mm" in found.features) == usable and f"{sve_bits}-bit SVE" in found.brand
