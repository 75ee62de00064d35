"""The arithmetic, the graphs and the files under a loop's run."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.arch.arithmetic import Machine, Sum
from pyexegesis.code import archive
from pyexegesis.code.binary.loops import innermost_cycles
from pyexegesis.code.listing import read_listing
from pyexegesis.code.loops.equations import Equations
from pyexegesis.code.loops.registers import loop_rules
from pyexegesis.code.loops.simulation import evaluate
from pyexegesis.code.source import Source
from pyexegesis.errors import InputError
from pyexegesis.measure.loops import slope, wherever_linked
from pyexegesis.measure.sampling import Estimate
from pyexegesis.tables import load_isa

TRIPS = (100, 200, 300, 400)


def rate(*cycles):
    return slope(TRIPS, [Estimate(each, 0.1, [each]) for each in cycles])


@pytest.mark.parametrize("cycles", [(150, 250, 350, 450), (150, 270, 370, 470), (150, 250, 350, 470)])
def test_neither_the_start_of_a_pass_nor_a_mispredicted_exit_is_in_the_value(cycles):
    assert rate(*cycles).value == pytest.approx(1) and not rate(*cycles).unstable


def test_a_time_that_does_not_grow_steadily_is_unstable():
    assert "no steady rate" in rate(150, 250, 400, 700).unstable


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(-9, 9), st.integers(-999, 999)), max_size=4))
def test_every_equation_that_was_taken_holds_whatever_the_free_values(rows):
    equations, names = Equations(), [f"pointer {n}" for n in range(len(rows))]
    sums = [Sum(c, {name: 1, "i": a, "j": b}) for name, (a, b, c) in zip(names, rows, strict=True)]
    for each in sums:
        assert equations.add(each, lambda atom: atom not in ("i", "j") or None)
    values = {"i": 3, "j": -7}
    values |= {name: equations.solved[name].value(values) for name in names}
    assert [each.value(values) for each in sums] == [0] * len(sums)


def cycles_among(successors, nodes):
    """Whether the graph on these nodes has a cycle."""
    nodes = set(nodes)
    while ends := {node for node in nodes if nodes.isdisjoint(successors[node])}:
        nodes -= ends
    return bool(nodes)


@given(st.lists(st.lists(st.integers(0, 7), max_size=2), min_size=8, max_size=8))
def test_inner_loops_are_cycles_with_no_other_inside_and_none_is_missed(successors):
    loops = innermost_cycles(successors)
    assert bool(loops) == cycles_among(successors, range(8))
    assert all(cycles_among(successors, each) and not cycles_among(successors, each[1:]) for each in loops)
    assert len({block for each in loops for block in each}) == sum(map(len, loops))


@given(st.lists(st.binary(max_size=9), max_size=3), st.integers(0, 300), st.binary(max_size=3))
def test_an_archive_gives_its_members_or_is_called_damaged(contents, place, damage):
    data = archive.MAGIC + b"".join(
        f"{f'm{n}.o/':48}{len(each):<10}`\n".encode() + each + b"\n" * (len(each) % 2)
        for n, each in enumerate(contents)
    )
    assert list(archive.members(data, "a", None)) == [(f"m{n}.o", each) for n, each in enumerate(contents)]
    with suppress(InputError):
        list(archive.members(data[: 8 + place] + damage + data[9 + place :], "a", None))


@pytest.mark.parametrize(
    ("arch", "text", "result"),
    [
        ("x86_64", "lea 3(%rdi,%rsi,4),%rax; sub $1,%rax; neg %rax", -(1000 + 4 * 7 + 2)),
        ("x86_64", "movsbl %dil,%eax; movzbl %ah,%eax", 255),
        ("x86_64", "xor %eax,%eax; cmp %rdi,%rsi; setb %al; cmovl %rdi,%rax", 1000),
        ("x86_64", "mov %rdi,%rax; xor %edx,%edx; div %rsi; mov %rdx,%rax", 6),
        ("x86_64", "push %rdi; shlq $2,(%rsp); pop %rax", 4000),
        ("x86_64", "mov $-1,%rax; add %rsi,%rax; mov $0,%eax; setc %al", 1),
        ("aarch64", "add x0, x0, w1, sxtw #3; and x0, x0, #0xfffffffffffffff0", 1056),
        ("aarch64", "and w0, w0, #0x0f0f0f0f", 0x308),
        ("aarch64", "ubfx x0, x0, #3, #4; sbfiz x0, x0, #2, #32", 52),
        ("aarch64", "mov x0, #5; movk x0, #1, lsl #16; msub x0, x1, x1, x0", 65541 - 49),
        ("aarch64", "cmp x0, x1; ccmp x1, #7, #0, hi; cset x0, eq", 1),
        ("aarch64", "cmp x0, x1; ccmp x1, #7, #0, ls; cset x0, eq", 0),
        ("aarch64", "ldp q0, q1, [x0], #32; ld1 {v0.16b, v1.16b}, [x0], #32; incw x0", 1072),
    ],
)
def test_instructions_are_worked_out_as_the_hardware_does(arch, text, result):
    machine = Machine(load_isa(arch).registers)
    for line in read_listing(Source(text), arch):
        loop_rules(arch).execute(line, machine, None, 32)
    output, *inputs = ("RAX", "RDI", "RSI") if arch == "x86_64" else ("X0", "X0", "X1")
    roots = [load_isa(arch).registers[name].root for name in inputs]
    assert evaluate(machine.read(output), dict(zip(roots, (1000, 7), strict=True))) == result


@pytest.mark.parametrize(("elsewhere", "is_ok"), [(2.25, True), (3.0, False), (1.0, False)])
def test_a_value_that_a_linker_decides_is_not_ok(elsewhere, is_ok):
    found = wherever_linked(Estimate(2.0, 0.01, [2.0]), [elsewhere])
    assert (found.value, found.uncertainty, not found.unstable) == (2.0, abs(elsewhere - 2), is_ok)
