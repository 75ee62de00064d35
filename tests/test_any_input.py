"""Properties of the small parsers: what is written is read back, and anything else is refused by name."""

import io
import shlex
import subprocess
from contextlib import suppress
from itertools import product

import click
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyexegesis.api.predict import predict
from pyexegesis.api.stats import stats
from pyexegesis.arch.aarch64 import detection as aarch64
from pyexegesis.arch.x86_64 import detection as x86_64
from pyexegesis.cli.compat import command as compat
from pyexegesis.code.binary.names import demangled
from pyexegesis.code.regions import read_regions
from pyexegesis.code.source import Source
from pyexegesis.code.user.blocks import read_blocks
from pyexegesis.code.user.inputs import Inputs
from pyexegesis.code.user.variants import read_variants
from pyexegesis.core import files
from pyexegesis.core.ports import PortSet, map_text, parse_map
from pyexegesis.core.scope import Scope
from pyexegesis.counters.events import builtin_encoding
from pyexegesis.errors import InputError
from pyexegesis.fleet.access import join_address, split_place
from pyexegesis.fleet.clusters import read_hosts
from pyexegesis.host.sysfs import number_list
from pyexegesis.host.topology import spans
from pyexegesis.measure.known.stored import FailureCache
from pyexegesis.tablegen.listing import Listing
from pyexegesis.tables import load_isa
from pyexegesis.tables.selection import select_opcodes

LINE_ENDS = st.sampled_from(["\n", "\r\n", "\r"])
WORDS = st.integers(0, 2**32 - 1)
DAMAGE = st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=8)


def joined(*pieces, most=20):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


def damaged(data, damage, start=0):
    data = bytearray(data)
    for place, byte in damage:
        data[start + place * 7919 % (len(data) - start)] = byte
    return bytes(data)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def saved(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    path = tmp_path_factory.mktemp("any") / "typed"
    return saved


@given(st.lists(st.text("a \u00e9\u20ac", max_size=9)), LINE_ENDS, st.integers(1, 20))
def test_text_is_the_same_in_pieces_of_any_size(saved, lines, end, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "_PIECE_BYTES", size)
        assert files.read_text(saved("\ufeff" + end.join(lines)), 1 << 20) == "\n".join(lines)


@given(st.binary(max_size=40), st.integers(0, 40))
def test_a_file_is_read_whole_just_if_it_is_within_its_limit(data, limit):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        patch.setattr(files, "_PIECE_BYTES", 7)
        if len(data) <= limit:
            assert files.read_bytes("-", limit) == data
        else:
            with pytest.raises(InputError, match="limit"):
                files.read_bytes("-", limit)


@given(joined("90", "4", "0x", "hex", "g", *' ,;|\t"#[]\n\0'))
def test_any_file_gives_blocks_or_is_refused(saved, text):
    try:
        blocks = read_blocks(saved(text), lambda _: None)
    except InputError as error:
        assert "typed:" in str(error)
    else:
        assert blocks and all(each.code and each.code.hex() == each.name for each in blocks)


@settings(max_examples=15)
@given(
    st.lists(st.sampled_from(["ADD64rr", "imul64rr", "NOOP", "VPXORrr"]), min_size=1, unique=True),
    st.sampled_from(["{}", " {} # why", '"{}",', "{}\t"]),
    st.sampled_from(["", "Opcode\n", "# mine\n\n", "\ufeffOpcodes to try\n"]),
    LINE_ENDS,
)
def test_any_spelling_of_a_list_gives_its_opcodes(saved, names, row, title, end):
    chosen = select_opcodes(load_isa("x86_64"), opcodes_file=saved(title + end.join(map(row.format, names))))
    assert list(map(str.lower, chosen[0])) == list(map(str.lower, names))


@given(
    st.lists(st.sampled_from(["a", "ci@b.example", "c-1"]), min_size=1),
    st.sampled_from([" ", ", ", ";", "\r\n", " # a rack\n\n"]),
)
def test_any_spelling_of_a_list_gives_its_hosts(saved, hosts, between):
    assert read_hosts([f"@{saved(between.join(hosts))}"]) == list(dict.fromkeys(hosts))


@given(joined("a", "-o", *"@.=$`'/ \n#[:"))
def test_no_host_is_an_option_or_means_something_to_a_shell(saved, text):
    with suppress(InputError):
        assert all(each[0] != "-" and shlex.quote(each) == each for each in read_hosts([f"@{saved(text)}"]))


@given(st.ip_addresses().map(str) | st.just("a.example"), st.integers(1, 65535))
def test_an_address_is_read_as_it_was_written(host, port):
    assert split_place(join_address("tls", host, port).removeprefix("tls://"), "it") == (host, port)


@given(
    st.dictionaries(st.sampled_from(["N", "NN", "k"]), st.sets(st.integers(-9, 99), min_size=1, max_size=3))
)
def test_each_combination_of_parameters_is_filled_in(values):
    text = " ".join(f"{name} x{{{name}}} x{name}" for name in values) or "nop"
    param = [f"{name} = {', '.join(map(str, each))}" for name, each in values.items()]
    expected = [
        " ".join(f"{value} x{value} x{name}" for name, value in zip(values, chosen, strict=True)) or "nop"
        for chosen in product(*values.values())
    ]
    assert [each.source.text for each in read_variants(Scope(asm=text, param=param))] == expected


@settings(max_examples=25)
@given(joined("N", "=", "1", "x", *",- \\{}\n$", most=6))
def test_any_parameter_is_filled_in_or_refused(text):
    with suppress(InputError):
        assert predict(asm="add $N, %rax", param=f"N={text}", cpu="skylake")


@given(st.integers(64, 1024), st.sampled_from(["", "K", "m"]), st.sampled_from(["{}{}", " {} {}B", "{}.0{}"]))
def test_any_spelling_of_a_size_gives_its_bytes(count, unit, spelling):
    assert Inputs.of(None, spelling.format(count, unit)).working_set == count << 10 * " Km".index(unit or " ")


@given(st.binary(min_size=1, max_size=9), st.integers(0, 40), st.integers(0, 40))
def test_data_repeats_from_any_start(content, size, start):
    assert Inputs("file", content).fill(size, start=start) == (content * 80)[start : start + size]


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 4)), min_size=1, max_size=4), LINE_ENDS)
def test_regions_may_overlap_in_any_way(places, end):
    lines = [[f"push ${number}"] for number in range(10)]
    for name, (start, count) in enumerate(places):
        lines[start].insert(0, f"# LLVM-MCA-BEGIN r{name}")
        lines[start + count - 1].append(f"# LLVM-MCA-END r{name}")
    regions = read_regions(Source.of(asm=end.join(map(end.join, lines))), "x86_64")
    expected = {f"r{name}": bytes(range(start, start + count)) for name, (start, count) in enumerate(places)}
    assert {each.name: each.code[1::2] for each in regions} == expected


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """With a jump table, a loop and an exception handler."""
    source = """
        void g(int);
        int f(int *a, int n) {
          try { for (int i = 0; i < n; i++) switch (a[i]) {
            case 0: g(7); case 1: g(2); break; case 2: n--; case 3: g(n); case 4: g(i); }
          } catch (int) { return 1; }
          return 0;
        }"""
    path = tmp_path_factory.mktemp("library") / "f.so"
    flags = ["-O2", "-shared", "-fPIC", "-nostdlib", "-Wl,-N", "-xc++", "-", "-o", path]
    subprocess.run(["g++", *flags], input=source, text=True, check=True, capture_output=True)
    return path.read_bytes()


@given(DAMAGE)
def test_a_damaged_library_is_read_or_refused(saved, library, damage):
    try:
        records = stats(saved(damaged(library, damage, start=20)), warn=lambda _: None)
    except InputError as error:
        assert "typed" in str(error)
    else:
        assert all(each["instructions"] >= 0 for each in records)


@given(joined("N", "3foo", "E", "I", "v", "S_", "9", "K", "\u00e9", "L", "."), st.sampled_from(["_Z", "_R"]))
def test_any_symbol_has_a_name(rest, start):
    assert demangled(start + rest)


@given(st.integers(1, 999), st.sampled_from(["-{}={}", "--{}={}", "-{} {}", "--{}\r\n'{}'"]), st.booleans())
def test_llvms_flags_mean_the_same_in_any_spelling(saved, count, spelling, is_in_file):
    text = spelling.format("analysis-numpoints", count)
    context = compat.make_context("compat", [f"@{saved(text)}"] if is_in_file else shlex.split(text))
    assert context.params["analysis_numpoints"] == count


@given(joined("-", "mode", "=", "latency", "mcpu", " ", "'", "@", "\\", "\n"))
def test_any_file_of_flags_is_read_or_exits_1(saved, text):
    try:
        assert compat.make_context("compat", [f"@{saved(text)}"]).params["mode"] in ("analysis", "latency")
    except click.UsageError as error:
        assert error.exit_code == 1


@given(st.dictionaries(joined("a", '"', "\u00e9", most=3), joined("b", "\n"), max_size=3), DAMAGE)
def test_a_damaged_cache_never_gives_another_value(failures, damage):
    cache = FailureCache({"host": "any input"})
    cache.save(failures)
    assert cache.load() == failures
    with open(cache.path, "r+b") as file:
        data = damaged(file.read(), damage)
        file.seek(0)
        file.write(data)
    assert cache.load() in (failures, None)


@given(st.lists(st.builds(PortSet, st.from_regex(r"p[0-9A-Z]{1,4}", fullmatch=True), st.just(("A", "B_1")))))
def test_a_map_of_ports_is_read_as_it_was_written(sets):
    assert list(parse_map(map_text(sets))) == sets


@given(st.sets(st.integers(0, 40)).map(sorted))
def test_a_list_of_cores_is_read_as_it_was_written(cores):
    assert number_list(spans(cores)) == cores


@given(st.integers(0, 2**64 - 1), st.sampled_from(["r{:x}", "R{:04X}", "0x{:x}"]))
def test_a_raw_event_is_its_number(number, spelling):
    assert builtin_encoding(spelling.format(number)).config == number


@given(
    st.recursive(st.integers() | st.text("ab, [(", max_size=4), st.lists, max_leaves=8).map(
        lambda each: [each]
    )
)
def test_tablegens_listing_of_a_list_is_that_list(value):
    def text(value):
        if isinstance(value, list):
            return f"[{', '.join(map(text, value))}]"
        return str(value) if isinstance(value, int) else f'"{value}"'

    record = f"X  |a.td:1|\n  Superclasses: (none)\n  Fields:\n    list<int> V = {text(value)}  |a.td:2|\n"
    listing = Listing(f"\n-- Records (1) --\n\n{record}".encode(), "a.td")
    assert listing.fields("X", ("V",))["V"] == value


@given(st.lists(WORDS, min_size=8, max_size=8), WORDS)
def test_any_cpuid_gives_a_known_cpu_or_none(words, state):
    found = x86_64.identify(lambda leaf, subleaf: tuple(words[(leaf + subleaf) % 5 :][:4]), state, state)
    assert found.name is None or found.name in load_isa("x86_64").cpus
    assert found.features <= load_isa("x86_64").features.keys()


@given(WORDS, st.integers(0, 2**64 - 1))
def test_any_midr_gives_a_known_cpu_or_none(midr, bits):
    found = aarch64.identify(midr, [bits] * len(aarch64._FEATURE_BITS))
    assert found.name is None or found.name in load_isa("aarch64").cpus
    assert found.features <= load_isa("aarch64").features.keys()
