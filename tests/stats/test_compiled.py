"""Statistics of real compiler output, against what the source and the compiler itself say."""

import random
import re
import subprocess
from functools import cache
from pathlib import Path

import pytest

from pyexegesis import host
from pyexegesis.api.stats import stats
from pyexegesis.errors import InputError

SOURCES = Path(__file__).parent / "sources"
CPUS = {"x86_64": "znver3", "aarch64": "neoverse-n1"}
BUILDS = [
    (compiler, arch, flags)
    for compiler in ("gcc", "clang")
    for arch in CPUS
    for flags in ("-O0", "-O2 -g -fPIC", "-O3 -fno-pic -fstack-clash-protection", "-Os -ffunction-sections")
] + [("gcc", "x86_64", "-O2 -masm=intel -fcf-protection"), ("clang", "x86_64", "-O2 -g -masm=intel")]
every_build = pytest.mark.parametrize("build", BUILDS, ids=" ".join)


@pytest.fixture(scope="module")
def compile_to(tmp_path_factory):
    @cache
    def run(build, step="-S", source="kernels.c"):
        compiler, arch, flags = build
        gcc = f"{arch}-linux-gnu-{'gcc' if source.endswith('.c') else 'g++'}"
        command = [gcc] if compiler == "gcc" else ["clang-22", f"--target={arch}-linux-gnu"]
        command += ["-march=armv8.1-a"] * (arch == "aarch64")
        output = tmp_path_factory.mktemp("built") / "code.out"
        subprocess.run(
            [*command, *flags.split(), *step.split(), "-fstack-usage", SOURCES / source, "-o", output],
            check=True,
        )
        return output

    return run


@cache
def functions(path, arch):
    return {record["name"]: record for record in stats(path, cpu=CPUS[arch], verbose=True)}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags", ["-O2 -fPIC", "-O1 -fno-pic"])
def test_names_that_the_assembler_reserves(compile_to, compiler, flags):
    att, intel = (
        functions(compile_to((compiler, "x86_64", f"{flags} -masm={syntax}"), source="names.c"), "x86_64")
        for syntax in ("att", "intel")
    )
    assert set(att) == {"shr", "cx", "gr\u00f6\u00dfe", "address"}
    assert intel == att


def depth(record):
    return max(block["loop_depth"] for block in record["blocks"])


def check_control_flow(found):
    assert depth(found["three_deep"]) == 3
    assert depth(found["loop_behind_a_table"]) in (2, 3)  # GCC copies the outer test, which makes a third
    assert depth(found["threaded"]) >= 1
    assert [depth(found[name]) for name in ("leaf", "two_tables", "checked", "through_pointer")] == [0] * 4
    assert found["loop_behind_a_table"]["notes"] == found["two_tables"]["notes"] == []


@every_build
def test_loops_and_tables(compile_to, build):
    check_control_flow(functions(compile_to(build), build[1]))


@every_build
def test_frames_spills_and_barriers(compile_to, build):
    found = functions(compile_to(build), build[1])
    crowded, leaf = found["crowded"], found["leaf"]
    assert crowded["spills"] >= 4 and crowded["fills"] >= 4
    assert crowded["spill_fill_weighted"] >= crowded["spills"] + 16 * 4
    if "-O0" not in build[2]:
        assert (leaf["spills"], leaf["stack_bytes"], leaf["max_register_pressure"]) == (
            0,
            0,
            {"gpr": 2, "vector": 0},
        )
        assert min(crowded["max_register_pressure"]["gpr"], crowded["saved_registers"]) >= 6
    assert 100000 <= found["large_frame"]["stack_bytes"] < 100100
    assert not found["large_frame"]["notes"]
    assert "grows at run time" in found["growing_frame"]["notes"][0]
    assert (found["atomics"]["barriers"], leaf["barriers"]) == (2, 0)
    assert found["through_pointer"]["has_calls"] and not leaf["has_calls"]


@every_build
def test_counts_match_the_text(compile_to, build):
    path = compile_to(build)
    written = re.findall(r"(?m)^\t(?!(?:rex64|data16|lock)\s*$)[a-z]", path.read_text())
    assert sum(record["instructions"] for record in functions(path, build[1]).values()) == len(written)


@pytest.mark.parametrize(
    "build", [each for each in BUILDS if each[0] == "clang" and "-O0" not in each[2]], ids=" ".join
)
def test_agrees_with_clangs_comments(compile_to, build):
    path = compile_to(build)
    text, found = path.read_text(), functions(path, build[1])
    ours = {
        block["label"]: block["loop_depth"]
        for name in found.keys() - {"threaded"}
        for block in found[name]["blocks"]
    }
    compared = 0
    for label, comment in re.findall(r"(?m)^(\.LBB\d+_\d+):(.*(?:\n\s+(?:#|//).*)*)", text):
        if label in ours:
            said = re.search(r"(?:Header: |Header=\S+ )Depth=(\d+)", comment)
            assert ours[label] == (int(said[1]) if said else 0), label
            compared += 1
    assert compared > 30
    if build[1] == "x86_64":  # on AArch64 it calls saved registers spills too
        body = text[text.index("\ncrowded:") : text.index(".size\tcrowded")]
        assert (found["crowded"]["spills"], found["crowded"]["fills"]) == (
            body.count("Spill"),
            body.count("Reload"),
        )


@pytest.mark.parametrize(
    "build", [each for each in BUILDS if each[0] == "gcc" and "-O2" in each[2]], ids=" ".join
)
def test_stack_bytes_agree_with_gcc(compile_to, build):
    path = compile_to(build)
    found = functions(path, build[1])
    usage = re.findall(r":(\w+)\t(\d+)\tstatic", path.with_suffix(".su").read_text())
    return_address = 8 * (build[1] == "x86_64")
    assert len(usage) > 8
    assert {name: found[name]["stack_bytes"] for name, _ in usage} == {
        name: int(size) - return_address for name, size in usage
    }


LIBRARY = "-shared -nostdlib"


def without_places(found):
    """Padding moves blocks and lengthens branches, and only text has every label."""
    return {
        name: record
        | {
            "blocks": [block["loop_depth"] for block in record["blocks"]],
            "code_bytes": None,
            "inner_loops": [loop | {"offset": None} for loop in record["inner_loops"]],
        }
        for name, record in found.items()
    }


@pytest.mark.parametrize(
    ("build", "source"),
    [(each, "kernels.c") for each in BUILDS if "-O2 -g -fPIC" in each[2]]
    + [
        ((compiler, arch, f"-fPIC {flags}"), "linked.c")
        for compiler in ("gcc", "clang")
        for arch, flags in [
            ("x86_64", "-O1"),
            ("x86_64", "-O1 -fcf-protection -Wl,-z,ibtplt -w"),
            ("x86_64", "-O3 -fno-plt -mavx2"),
            ("aarch64", "-O1 -mbranch-protection=standard"),
            ("aarch64", "-O2 -fno-plt"),
        ]
    ],
    ids=lambda each: each if isinstance(each, str) else " ".join(each),
)
def test_an_object_and_a_library_agree_with_the_text(compile_to, build, source):
    text, in_object, library = (
        functions(compile_to(build, step, source), build[1]) for step in ("-S", "-c", LIBRARY)
    )
    assert without_places(text) == without_places(in_object) == without_places(library)
    if source == "kernels.c":
        check_control_flow(library)
        return
    assert len({library[name]["binary_hash"] for name in ("calls_puts", "calls_atoi", "calls_own")}) == 3
    assert library["reads_one"]["binary_hash"] != library["reads_another"]["binary_hash"]
    assert "is an IFUNC" in library["chosen"]["notes"][0]


@pytest.mark.parametrize("flags", ["", "-fno-plt"])
@pytest.mark.parametrize("arch", CPUS)
def test_exit_does_not_return_in_a_library(compile_to, arch, flags):
    # Without optimisation, the call stays in the middle of its loop.
    found = functions(compile_to(("gcc", arch, f"-O0 -fPIC {flags}"), LIBRARY, "linked.c"), arch)
    outside = {name: [block["loop_depth"] for block in found[name]["blocks"]].count(0) for name in found}
    assert outside["exits"] == outside["carries_on"] + 1


def test_the_hash_of_fixed_code_does_not_follow_its_addresses(compile_to):
    build = ("gcc", "x86_64", "-O1 -fno-pic")
    program = "-no-pie -nostdlib -Wl,--unresolved-symbols=ignore-all,-e,calls_own"
    in_object, linked = (functions(compile_to(build, step, "linked.c"), "x86_64") for step in ("-c", program))
    for name in ("reads_one", "reads_another", "pointer"):
        assert in_object[name]["binary_hash"] == linked[name]["binary_hash"]


@pytest.mark.parametrize("step", ["-S", "-c", LIBRARY])
def test_a_section_for_each_block_is_still_one_function(compile_to, step):
    build = ("clang", "x86_64", "-O2 -fPIC -fbasic-block-sections=all")
    found = functions(compile_to(build, step), "x86_64")
    assert found.keys() == functions(compile_to(("clang", "x86_64", "-O2 -g -fPIC")), "x86_64").keys()
    check_control_flow(found)
    assert without_places(found) == without_places(functions(compile_to(build), "x86_64"))
    (retry,) = functions(compile_to(build, step, "exceptions.cpp"), "x86_64").values()
    assert depth(retry) == 2


def test_a_library_has_the_functions_of_assembly_that_declares_none(tmp_path):
    (tmp_path / "plain.s").write_text(".globl one, two\none: call puts@PLT\nret\ntwo: ret\n")
    subprocess.run(["x86_64-linux-gnu-gcc", "-shared", "plain.s", "-o", "plain.so"], cwd=tmp_path, check=True)
    text, library = (without_places(functions(tmp_path / name, "x86_64")) for name in ("plain.s", "plain.so"))
    assert text == {name: library[name] for name in ("one", "two")}


def stripped(path, *options):
    output = path.with_suffix(".stripped")
    subprocess.run(["x86_64-linux-gnu-strip", *options, path, "-o", output], check=True)
    warnings = []
    return stats(output, cpu=CPUS["x86_64"], verbose=True, warn=warnings.append), warnings


def test_a_stripped_object_says_that_its_records_are_sections(compile_to):
    records, warnings = stripped(compile_to(("gcc", "x86_64", "-O2 -g -fPIC"), "-c"))
    assert records and all("a whole section" in record["notes"][0] for record in records)
    assert "is stripped" in warnings[0]


def test_static_functions_are_found_without_their_symbols(compile_to):
    path = compile_to(("gcc", "x86_64", "-O2 -fPIC"), "-c", "linked.c")
    records, _ = stripped(path, "--strip-unneeded")
    whole = functions(path, "x86_64")
    assert [each["instructions"] for each in records] == [each["instructions"] for each in whole.values()]
    unnamed = [record for record in records if record["name"] not in whole]
    assert unnamed and all("no symbol" in record["notes"][0] for record in unnamed)


def test_a_stripped_library_keeps_its_cold_parts(compile_to):
    path = compile_to(("gcc", "x86_64", "-O2 -fPIC"), LIBRARY, "linked.c")
    found, whole = {each["name"]: each for each in stripped(path)[0]}, functions(path, "x86_64")
    assert depth(found["rarely.cold"]) == 1
    for name in ("rarely", "rarely.cold"):
        assert without_places(found)[name] == without_places(whole)[name]


@pytest.mark.parametrize(
    "build", [each for each in BUILDS if each[2] in ("-O0", "-O2 -g -fPIC")], ids=" ".join
)
def test_a_catch_block_is_inside_its_loop(compile_to, build):
    for step in ("-S", "-shared -nostdlib -fPIC"):
        found = functions(compile_to(build, step, "exceptions.cpp"), build[1])
        assert max(depth(record) for name, record in found.items() if name.startswith("retry")) == 2


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("arch", CPUS)
def test_the_stack_protectors_slot_is_no_spill(compile_to, compiler, arch):
    found = functions(
        compile_to((compiler, arch, "-O1 -fPIC -fstack-protector-all"), LIBRARY, "linked.c"), arch
    )
    assert found["reads_one"]["has_calls"]
    assert [(found[name]["spills"], found[name]["fills"]) for name in ("reads_one", "rarely")] == [(0, 0)] * 2


def test_debug_information_changes_nothing(compile_to):
    plain, debug = (
        functions(compile_to(("gcc", "x86_64", flags)), "x86_64") for flags in ("-O2 -fPIC", "-O2 -g -fPIC")
    )
    assert plain == debug


def test_the_hash_follows_a_functions_code_and_not_its_place(compile_to):
    together, apart, slower = (
        functions(compile_to(("gcc", "x86_64", flags), "-c"), "x86_64")["three_deep"]["binary_hash"]
        for flags in ("-O2 -g -fPIC", "-O2 -fPIC -ffunction-sections -falign-loops=32", "-O0")
    )
    assert together == apart != slower


def test_what_holds_no_functions_says_why(compile_to):
    warnings = []
    assert stats(compile_to(("gcc", host.ARCH, "-O2 -flto"), "-c"), warn=warnings.append) == []
    assert "-flto" in warnings[-1]
    with pytest.raises(InputError, match="not stripped"):
        stats(compile_to(("gcc", host.ARCH, "-O2 -fPIC -fvisibility=hidden"), "-shared -nostdlib -s"))
    with pytest.raises(InputError, match="LLVM bitcode"):
        stats(compile_to(("clang", host.ARCH, "-flto"), "-c"))


def test_a_damaged_object_is_an_input_error(compile_to, tmp_path):
    image = compile_to(("gcc", "x86_64", "-O0"), "-c").read_bytes()
    chance, refused = random.Random(1), 0
    for _ in range(60):
        damaged = bytearray(image[: chance.choice([len(image)] * 9 + [chance.randrange(4, len(image))])])
        for _ in range(chance.choice([3, 100])):
            damaged[chance.randrange(4, len(damaged))] = chance.randrange(256)
        (tmp_path / "damaged.o").write_bytes(damaged)
        try:
            stats(tmp_path / "damaged.o", cpu="znver3", verbose=True)
        except InputError as error:
            refused += "damaged.o" in str(error)
    assert 0 < refused < 60
