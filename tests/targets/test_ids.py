import itertools
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis import host
from pyexegesis.api import target
from pyexegesis.errors import InputError
from pyexegesis.model.cpu_names import CPU_ALIASES, GPU_ALIASES, GPU_FEATURES
from pyexegesis.model.models import load_models
from pyexegesis.model.processor import host_id, host_warnings, resolve
from pyexegesis.tables import load_isa

CLANG = ["clang-22", "--target=amdgcn-amd-amdhsa", "-nogpulib"]


def accepted(text):
    try:
        return target.canonical(text)
    except InputError:
        return None


def clang_refuses(ids):
    flags = [f"-mcpu={each}" for each in ids]
    runs = (
        subprocess.run([*CLANG, flag, "-###", "-xcl", "/dev/null"], capture_output=True) for flag in flags
    )
    return {each for each, run in zip(ids, runs, strict=True) if run.returncode}


def test_gpu_ids_are_accepted_and_refused_as_by_clang():
    ids = [
        *(
            f"{gpu}:{feature}+"
            for gpu in ("gfx803", "carrizo", "gfx906", "gfx1250")
            for feature in ("xnack", "sramecc")
        ),
        *(
            f"gfx908{tail}"
            for tail in ("", ":", "::", "::xnack+", ":xnack+:", ":xnack", ":+", ":XNACK+", ":avx+")
        ),
        *(
            "gfx908:xnack+:xnack-",
            "gfx908:xnack+:xnack+",
            "gfx908:xnack-:sramecc+",
            ":xnack+",
            "GFX908",
            "gfx940",
        ),
    ]
    assert {each for each in ids if not accepted(each)} == clang_refuses(ids)


def test_every_gpu_has_llvms_features():
    """LLVM writes the features of a processor into its target ID, and warns of those that it lacks."""
    listing = subprocess.run([*CLANG, "--print-supported-cpus"], capture_output=True, text=True).stderr
    gpus = [
        name for name in re.findall(r"^\t(\S+)$", listing, re.MULTILINE) if not name.startswith("generic")
    ]
    assert len(gpus) > 60 and set(gpus) <= {*GPU_FEATURES, *GPU_ALIASES}
    for gpu in gpus:
        command = ["llvm-mc-22", "-triple=amdgcn-amd-amdhsa", f"-mcpu={gpu}", "-mattr=+xnack,+sramecc"]
        run = subprocess.run(command, input='.amdgcn_target ""', capture_output=True, text=True)
        name, *features = re.search(r"target id amdgcn-amd-amdhsa--(\S+)", run.stderr)[1].split(":")
        assert target.canonical(gpu) == name
        # The assembler has these for gfx125x, where clang refuses them.
        if not gpu.startswith("gfx125"):
            assert [f"{feature}+" for feature in GPU_FEATURES[name]] == features


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gfx908:xnack-:sramecc+", "gfx908:sramecc+:xnack-"),
        ("carrizo:xnack+", "gfx801:xnack+"),
        ("hemlock", "cypress"),
        ("SKX:AVX512F-:aes+", "skylake-avx512:aes+:avx512f-"),
        ("cobalt-100:sve-", "neoverse-n2:sve-"),
        ("neoverse-v2:sha3+", "neoverse-v2:sha3+"),
    ],
)
def test_canonical(text, expected):
    assert target.canonical(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "start with a processor"),
        ("znvre3", "did you mean znver3"),
        ("znver3:avx2", r"avx2\+ or avx2-"),
        ("znver3:avx3-", "did you mean avx"),
        ("znver3:avx512f+", "does not have avx512f"),
        ("znver3:xnack+", "unknown znver3 feature"),
        ("znver3:avx2-:AVX2-", "twice"),
        ("znver3:avx-:avx2+", r"avx2\+ needs avx"),
        ("gfx900:sramecc+", "takes xnack"),
        ("x" * 20000, "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid(text, cause):
    with pytest.raises(InputError, match=cause):
        target.canonical(text)


@given(st.lists(st.sampled_from(["znver3", "gfx908", "skx", ":", ":", "+", "-", "avx", "xnack", " ", "İ"])))
def test_the_canonical_form_is_a_fixed_point(pieces):
    if text := accepted("".join(pieces)):
        assert target.canonical(text) == text


@pytest.mark.parametrize(
    ("provided", "requested", "expected"),
    [
        ("gfx908", "gfx908:xnack+", True),
        ("gfx908:xnack+", "gfx908:sramecc-:xnack+", True),
        ("gfx908:xnack+", "gfx908", False),
        ("gfx908:xnack+", "gfx908:xnack-", False),
        ("gfx908", "gfx90a", False),
        ("skx:avx2+", "skylake-avx512:avx2+", True),
    ],
)
def test_compatible(provided, requested, expected):
    assert target.compatible(provided, requested) is expected


@pytest.mark.parametrize(
    ("ids", "conflicting"),
    [
        (["gfx908", "gfx908:xnack+"], True),
        (["gfx908:sramecc+:xnack+", "gfx908:xnack-", "gfx90a"], True),
        (["gfx908:sramecc+", "gfx908:xnack+"], True),
        (["carrizo", "gfx801:xnack+"], True),
        (["gfx908:xnack-", "gfx908:xnack+", "gfx908:xnack+", "gfx90a"], False),
    ],
)
def test_conflicts_in_any_order(ids, conflicting):
    assert {bool(target.conflicts(order)) for order in itertools.permutations(ids)} == {conflicting}


def test_aliases_are_the_same_processor():
    for alias, name in CPU_ALIASES.items():
        arch = resolve(name).arch
        cpus, models = load_isa(arch).cpus, load_models(arch).cpus
        assert resolve(alias).id == name
        if alias in cpus:
            assert (cpus[alias].features, models[alias].model) == (cpus[name].features, models[name].model)


def test_an_id_limits_the_instructions():
    isa = load_isa("x86_64")
    assert resolve("skx").missing(isa.opcode("VADDPSZrr")) is None
    without = resolve("skx:avx2-")
    assert "needs avx512f" in without.missing(isa.opcode("VADDPSZrr"))
    assert without.missing(isa.opcode("VADDPSYrr")) is None
    assert (without.id, without.model.name) == ("skylake-avx512:avx2-", "SkylakeServerModel")


def test_arch_settles_a_shared_name():
    assert [resolve("generic", arch).arch for arch in ("aarch64", None)] == ["aarch64", host.ARCH]
    with pytest.raises(InputError, match="unknown aarch64 processor"):
        resolve("znver3", "aarch64")
    with pytest.raises(InputError, match="GPU"):
        resolve("gfx908")


def test_the_host_has_a_plain_id_and_its_real_features():
    found, processor = host.detect(), resolve()
    assert ":" not in processor.id
    assert found.features <= processor.features and found.lacks.isdisjoint(processor.features)
    assert target.canonical(host_id()) == host_id()
    baseline = {"x86_64": "sse2", "aarch64": "neon"}[host.ARCH]
    assert target.compatible(f"{processor.id}:{baseline}+", "native")
    assert not target.compatible(f"{processor.id}:{baseline}-", "native")


def test_a_host_that_llvm_does_not_know(monkeypatch):
    unknown = host.detect()._replace(name=None)
    monkeypatch.setattr(host, "detect", lambda core=None: unknown)
    processor = resolve()
    assert (processor.id, processor.model, processor.model_id) == (unknown.signature, None, None)
    assert unknown.features <= processor.features
    assert resolve(processor.id).arch == host.ARCH
    assert "no scheduling model" in host_warnings(processor, host.detect())[0]
    assert "not generic" in host_warnings(resolve("generic"), host.detect())[0]


@pytest.mark.parametrize(
    ("arguments", "code", "output"),
    [
        ("canonical fiji", 0, "gfx803\n"),
        ("canonical fiji:xnack+", 2, ""),
        ("compatible gfx908 gfx908:xnack+", 0, "compatible\n"),
        ("compatible gfx908:xnack+ gfx908", 1, "incompatible: the provided ID needs xnack+"),
        ("conflicts gfx908:xnack+ gfx908", 1, "gfx908:xnack+ conflicts with gfx908"),
        ("conflicts gfx908 znver3 --format json", 0, "[]\n"),
    ],
)
def test_the_command(cli, arguments, code, output):
    assert cli("target", *arguments.split(), expect=code).stdout.startswith(output)
