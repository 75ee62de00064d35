"""Choosing cores on a simulated hybrid CPU, with the product's own detection, PMUs and workers."""

import pytest

from rehearsal.choices import CHOICES, faults_of


@pytest.mark.parametrize(
    "choice", [each for each in CHOICES if each.source == "counters" and each.jobs == 2], ids=str
)
def test_every_value_comes_from_one_kind_of_core_and_names_it(choice):
    assert list(faults_of(choice)) == []
