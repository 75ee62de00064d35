"""Mixes of two opcodes' copies, as the port experiments make them."""

from collections import Counter

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pyexegesis.arch import load_arch
from pyexegesis.code.generate.mixes import Mixer, interleaved, mixed, padded
from pyexegesis.code.snippet import code_of


def registers(stream, isa):
    """Those that it reads, and those that it writes."""
    arch = load_arch(isa.arch)
    sides = [
        arch.effects(each.instruction.opcode).registers(each.instruction.operands)
        for each in stream.snippet.lines
    ]
    return [{isa.registers[name].root for side in sides for name in side[at]} for at in (0, 1)]


@pytest.mark.parametrize("cpu", ["sapphirerapids", "neoverse-v2"])
@given(data=st.data(), counts=st.tuples(st.integers(1, 40), st.integers(1, 40)), seed=st.integers(0, 3))
def test_a_mix_has_its_shares_and_neither_stream_feeds_the_other(snippets, cpu, data, counts, seed):
    generator = snippets(cpu, seed).generator
    isa, mixer = generator.isa, Mixer(generator)
    names = st.sampled_from(generator.target.uop_probes.blockers(128))
    one = mixer.copies(isa.opcode(data.draw(names)), frozenset(), 4, 0)
    other = one and mixer.copies(isa.opcode(data.draw(names)), one.taken, 8)
    assume(other)
    (first_reads, first_writes), (second_reads, second_writes) = registers(one, isa), registers(other, isa)
    assert (first_writes & second_reads) | (second_writes & first_reads) <= {"EFLAGS", "NZCV"}
    assert len(mixed([(one, counts[0]), (other, counts[1])]).lines) == sum(counts)
    added = Counter(interleaved(one, other, counts[1]).lines) - Counter(one.snippet.lines)
    assert added.total() == len(one.units) * counts[1] and {*added} <= {*other.snippet.lines}
    for mix in (interleaved(one, other, counts[1]), padded(one, other.snippet.lines[0], counts[0])):
        assert code_of(mix.lines) == b"".join(line.code for line in mix.lines)
