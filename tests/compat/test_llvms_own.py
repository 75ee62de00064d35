"""A few of LLVM's tests of llvm-exegesis. scripts/run_exegesis_tests.py runs them all."""

import pytest
from run_exegesis_tests import failure, find_tests, listed_differences


@pytest.mark.parametrize(
    "name", ["analysis-uops.test", "uops-misspelled-div.s", "inverse_throughput-PBLENDVBrr0.s", "uops-HLT.s"]
)
def test_it_passes_unless_the_page_lists_it(llvm_source, name):
    problem = failure(find_tests(llvm_source)[name])
    assert bool(problem) == (name in listed_differences()), problem


def test_the_page_lists_only_tests_that_exist(llvm_source):
    assert listed_differences() <= find_tests(llvm_source).keys()
