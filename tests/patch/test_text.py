import re

from hypothesis import given, settings
from hypothesis import strategies as st

from pyexegesis.tablegen.instregex import NameIndex
from pyexegesis.tablegen.source.document import Document
from pyexegesis.tablegen.source.patterns import patterns_for

NAMES = [
    f"{head}{kind}{width}{form}"
    for head in ("VADD", "ADD", "VPERMT2")
    for kind in ("PD", "PS", "B")
    for width in ("", "Z", "Z128")
    for form in ("rr", "rrk", "rm_Int")
]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sets(st.sampled_from(NAMES), min_size=1)
    | st.sets(st.sampled_from(NAMES)).map(lambda out: {*NAMES} - out)
)
def test_patterns_match_just_their_names(names):
    index = NameIndex(NAMES)
    assert {name for pattern in patterns_for(names) for name in index.matching(pattern)} == names


def test_a_whole_family_is_one_pattern():
    assert patterns_for([name for name in NAMES if re.match(r"VADDP.Z.*rrk?$", name)]) == [
        "^VADDP[DS]Z(128)?rrk?$"
    ]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(
            [*'<>[](){};:,=#."', "def", "let", "in", "if", "A", "1", "!add", "//", "\n", "multiclass"]
        )
    )
)
def test_any_text_is_read_without_an_error(words):
    text = " ".join(words)
    assert all(0 <= each.start <= each.end <= len(text) for each in Document(text).statements)
