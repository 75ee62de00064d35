import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.codec import load_codec


@pytest.mark.parametrize("cpu", ["sapphirerapids", "neoverse-v2"])
@given(st.integers(0, 10**6), st.integers(0, 3))
def test_any_opcode_gets_code_that_decodes_and_that_its_cpu_runs(snippets, cpu, number, seed):
    made = snippets(cpu, seed)
    processor, names = made.generator.processor, made.generator.isa.opcode_names
    names = names[number * 7919 % len(names) :] + names
    name = next(each for each in names if made.usages(each))
    for built in [*(built for _, built in made.chains(name)), *made.copies(name)]:
        assert name in {line.instruction.opcode.name for line in built.snippet.lines}
        for line in built.snippet.lines:
            assert load_codec(processor.arch).decode(line.code).size == len(line.code)
            assert not processor.missing(line.instruction.opcode)
