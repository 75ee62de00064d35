import os
import struct

import pytest
from counters.recorded_sysfs import use_sysfs

from counters import recorded_sysfs as trees
from pyexegesis import host
from pyexegesis.arch.aarch64 import detection as aarch64
from pyexegesis.arch.x86_64 import detection as x86_64
from pyexegesis.errors import InputError
from pyexegesis.host import topology
from pyexegesis.tables import load_isa

EVERYTHING = 0xFFFFFFFF


def x86(vendor, version, xcr0=(1 << 63) - 1, last_leaf=0x24, leaves=()):
    """A CPU that sets every feature bit, except in `leaves`."""
    ebx, edx, ecx = struct.unpack("3I", vendor.encode())
    known = {0: (last_leaf, ebx, ecx, edx), 1: (version, 0, EVERYTHING, EVERYTHING), **dict(leaves)}
    return x86_64.identify(lambda leaf, _: known.get(leaf, (EVERYTHING,) * 4), xcr0, hwcap2=2)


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


def test_a_hybrid_core_names_its_type():
    found = x86("GenuineIntel", 0xB0671, leaves={0x1A: (0x20000001, 0, 0, 0)})
    assert found.label == "raptorlake (efficiency core)"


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
        (trees.GRAVITON, 3, 1, [1, 0, 2], None),
    ],
)
def test_one_thread_of_each_core_of_a_kind(tree, cores, first, chosen, kind, tmp_path, monkeypatch):
    use_sysfs(tree, tmp_path, monkeypatch)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)))
    assert (topology.physical_cores(first), topology.core_type(first)) == (chosen, kind)
    assert topology.core_type(topology.default_core()) != "efficiency"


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
