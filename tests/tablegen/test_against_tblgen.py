import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tablegen.oracle import TARGETS, Rejected, Subtarget, assert_same_tables, imported
from tablegen.random_target import random_target


def test_every_construct_gives_the_tables_of_gen_subtarget(constructs):
    assert constructs.problems == []
    assert assert_same_tables(constructs, Subtarget(TARGETS / "constructs.td")) > 600


def test_the_comparison_notices_one_changed_cycle(tmp_path, constructs):
    edited = tmp_path / "edited.td"
    edited.write_text((TARGETS / "constructs.td").read_text().replace("= [1, 9];", "= [1, 8];"))
    with pytest.raises(AssertionError):
        assert_same_tables(constructs, Subtarget(edited))


@pytest.mark.parametrize("fault_rate", [0, 0.02])
@settings(max_examples=35)
@given(random=st.randoms(use_true_random=True))
def test_a_random_target_gives_llvms_tables_or_problems_where_llvm_refuses_it(
    tmp_path_factory, fault_rate, random
):
    path = tmp_path_factory.mktemp("random") / "random.td"
    path.write_text(random_target(random, fault_rate))
    data = imported(path)
    if data.problems:
        with pytest.raises(Rejected):
            Subtarget(path)
    else:
        assert assert_same_tables(data, Subtarget(path))
