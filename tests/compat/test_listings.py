from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.codec import load_codec
from pyexegesis.core.observation import Observation
from pyexegesis.report.exegesis_listings import Listings

# Some share their first six bytes, and the last is no instruction.
CODES = [
    *("90", "c3", "4883ec40", "c744240400000000", "c744240400000001", "48b80100000000000000"),
    *("48b80100000000000001", "62f11c40584701", "62f17c0858c1", "f0480107", "06"),
]
PARTS = st.tuples(st.lists(st.sampled_from(CODES), min_size=1, max_size=4), st.integers(1, 4))


def words_one_by_one(code):
    codec, offset, lines = load_codec("x86_64"), 0, []
    while offset < len(code):
        if not (decoded := codec.decode(code, offset)):
            return [*lines, ["[error", "decoding", "asm", "snippet]"]]
        lines.append([*decoded.prefixes, *codec.text(decoded.instruction).split()])
        offset += decoded.size
    return lines


def record(code):
    return Observation("NOOP", "latency", "skylake", "x86_64", None, "ok", code=code)


@given(st.lists(st.lists(PARTS, min_size=1, max_size=4), min_size=1, max_size=5), st.randoms())
def test_what_was_listed_before_changes_no_listing(snippets, chance):
    codes = [bytes.fromhex("".join("".join(part) * copies for part, copies in each)) for each in snippets]
    codes = [*codes * 3, *(code[: chance.randint(1, len(code))] for code in codes), *codes]
    listings = Listings("x86_64")
    for seen in map(record, codes):
        lines = listings.in_lines(seen).split("\n")
        assert list(map(str.split, lines)) == words_one_by_one(seen.code)
        assert listings.in_one_line(seen) == "; ".join(lines)


def test_a_tab_follows_each_word_up_to_the_mnemonic():
    text = Listings("x86_64").in_lines(record(bytes.fromhex("f048010762f17c0858c1")))
    assert text == "lock\taddq\t%rax, (%rdi)\n{evex}\tvaddps\t%xmm1, %xmm0, %xmm0"
