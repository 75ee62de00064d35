"""The loops of real compiler output, on whichever host this is. Nothing here depends on a timing."""

import subprocess
from pathlib import Path

import pytest
from loops.running import observe

from pyexegesis.api.measure import measure
from pyexegesis.errors import InputError

KERNELS = Path(__file__).resolve().parents[2] / "scripts/kernels/kernels.c"
SOURCE = """
typedef unsigned long size_t;
extern "C" double sqrt(double);
extern "C" int putchar(int);
static const unsigned char is_digit[256] = {0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1,1,1,0,1};
double big[3][10000000];
struct node { node *next; };
namespace text {
const unsigned char *skip(const unsigned char *p) { while (is_digit[*p]) p++; return p; }
void print(const char *p) { while (*p) putchar(*p++); }
}
void triad(double s) { for (int i = 0; i < 10000000; i++) big[0][i] = big[1][i] + s * big[2][i]; }
void halve(float *x, int n) { for (int i = 0; i < n; i++) x[i] *= 0.5f; }
void roots(double *x, const double *y, int n) { for (int i = 0; i < n; i++) x[i] = sqrt(y[i]); }
float column(float (*m)[1024], int n) { float s = 0; for (int i = 0; i < n; i++) s += m[i][0]; return s; }
int digits(size_t x) { int n = 0; for (; x; x /= 10) n++; return n; }
node *reversed(node *p) { node *r = 0; while (p) { node *n = p->next; p->next = r; r = p; p = n; } return r; }
void wait(volatile int *flag) { while (!*flag) {} }
double newton(double x) { double g = x; while (g * g - x > 1e-9) g = (g + x / g) / 2; return g; }
int main() {}
"""


def build(folder, name, *command):
    subprocess.run([*command, "-o", folder / name], check=True)
    return folder / name


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("loops") / "loops.cpp"
    path.write_text(SOURCE)
    return path


@pytest.fixture(scope="module")
def compiled(source):
    return build(source.parent, "loops.o", "g++", "-O2", "-c", source)


@pytest.fixture(scope="module")
def seen(compiled):
    return {each.function.partition("(")[0]: each for each in observe(code=compiled).values()}


@pytest.fixture(scope="module")
def kernels(source):
    return build(source.parent, "kernels.s", "gcc", "-O3", "-S", KERNELS)


def test_every_kernel_runs_unedited_within_the_first_level_cache(kernels):
    loops = observe(code=kernels).values()
    assert len({each.function for each in loops}) == 20
    assert {each.name: each.reason for each in loops if not each.loop} == {}
    assert all(each.loop.is_steady and each.loop.footprint_bytes <= 32768 for each in loops)
    data = {each.function: each.loop.data for each in loops}
    assert "indexes below 256, at random" in data["histogram"] and "f64 numbers" in data["dot"]
    assert "indexes below 256, shuffled" in data["gather"]
    assert "pointers" in data["sum_list"] and "its own constants and tables" in data["to_hex"]


def test_a_table_of_the_file_decides_which_data_keeps_a_scan_going(seen):
    loop = seen["text::skip"].loop
    assert "chosen to keep it on its path" in loop.data and "its own constants and tables" in loop.data


@pytest.mark.parametrize(
    ("function", "words"),
    [
        ("text::print", "it calls putchar at +0x"),
        ("wait", "waits for something that the loop does not change"),
        ("newton", "follows from results that are not worked out"),
    ],
)
def test_a_loop_that_cannot_run_gets_the_reason_and_no_value(seen, function, words):
    assert (seen[function].status, seen[function].value) == ("unsupported", None)
    assert words in seen[function].reason


def test_a_call_that_ordinary_data_never_reaches_is_left_out_and_said_to_be(seen):
    assert any("leaves out the path on which it calls sqrt" in note for note in seen["roots"].notes)


def test_huge_static_arrays_with_a_constant_bound_are_kept_in_the_cache(seen):
    assert seen["triad"].bound == "exact" and seen["triad"].loop.footprint_bytes <= 32768


def test_numbers_that_are_scaled_in_place_do_not_become_denormal(seen):
    assert seen["halve"].bound == "exact" and "zeros" in seen["halve"].loop.data


def test_a_stride_that_overflows_a_set_of_the_cache_gives_only_a_bound(seen):
    assert seen["column"].bound == "upper"


def test_an_exit_after_so_many_divisions_is_steered_by_the_size_of_the_number(seen):
    assert seen["digits"].loop.trips == (4, 8, 12, 16)


def test_a_list_that_the_loop_destroys_is_made_again_for_each_pass(seen):
    assert seen["reversed"].loop.trips[-1] > 100


@pytest.mark.parametrize("flags", [("-O0", "-no-pie", "-fno-pic"), ("-O2", "-shared", "-fPIC", "-s")])
def test_loops_run_from_programs_and_stripped_libraries(source, flags):
    program = build(source.parent, "linked", "g++", *flags, source)
    loops = observe(code=program, function=["skip", "triad", "reversed"]).values()
    assert [each.reason for each in loops if not each.loop] == [] and len(loops) == 3


def test_a_working_set_sets_the_footprint(kernels):
    loops = observe(code=kernels, function=["dot", "sum_list", "gather"], working_set="1M").values()
    assert [round(each.loop.footprint_bytes / 2**20) for each in loops] == [1] * len(loops)


def test_the_users_data_replaces_the_ordinary(kernels):
    assert {each.loop.data for each in observe(code=kernels, function="histogram", data="zero").values()} == {
        "zeros"
    }


def names(file, *globs):
    return [each.name for each in measure(code=file, function=globs, dry_run=True, warn=lambda _: None)]


@pytest.mark.parametrize(
    "glob", ["skip", "text::skip", "_ZN4text4skipEPKh", "*::sk?p(*", "text::skip(unsigned char const*)"]
)
def test_a_function_is_chosen_by_any_spelling_of_its_name(compiled, glob):
    assert names(compiled, glob) == ["text::skip(unsigned char const*)#1"]


@pytest.mark.parametrize("options", ["rc", "rcT"], ids=["whole", "thin"])
def test_an_archive_gives_the_loops_of_its_members(compiled, tmp_path, options):
    member = tmp_path / "a-member-with-a-long-name.o"
    member.write_bytes(compiled.read_bytes())
    subprocess.run(["ar", options, "lib.a", member.name], cwd=tmp_path, check=True)
    [record] = measure(code=tmp_path / "lib.a", function="halve", dry_run=True, warn=lambda _: None)
    assert record.notes == (f"in {member.name}",)


@pytest.mark.parametrize(("glob", "words"), [("halv", "did you mean halve"), ("main", "has no loop")])
def test_a_function_that_gives_no_loop_is_an_error(compiled, glob, words):
    with pytest.raises(InputError, match=words):
        names(compiled, glob)


@pytest.mark.timing
def test_a_chain_through_a_loop_takes_what_it_does_in_straight_code(kernels):
    [loop] = measure(code=kernels, function="fnv1a")
    # An exclusive or, and then a multiplication of three to five cycles on any core.
    assert 3.5 < loop.value < 7 and loop.details["loop"]["is_steady"]
