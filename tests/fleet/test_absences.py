"""With no --cpu, a type of CPU that is missing is an error all the same."""

from types import SimpleNamespace

from fleet.rig import FEW, until

from pyexegesis.fleet.membership import absences, remembered_types
from pyexegesis.validate.history.runs import MachineInfo


def test_a_type_whose_every_machine_is_down_fails_each_night_until_cpu_leaves_it_out(rig):
    rig.add(zen={}, intel={"cpu": "skylake"})
    assert rig.validate(FEW).review.exit_code == 0
    rig.kill("intel")
    until(lambda: "intel" not in rig.present())
    for _ in range(2):
        review = rig.validate(FEW).review
        assert review.exit_code == 3 and review.errors[0].startswith("skylake was not validated")
        assert {record.cpu for record in review.records} == {"znver3"}
    assert rig.validate(FEW, cpus="znver3").review.exit_code == 0


def test_a_host_that_is_down_matters_unless_another_of_its_type_is_known_to_stand_in():
    nights = [("a", "znver3"), ("b", "skylake")], [("a", "znver4:avx512f-")]
    runs = [SimpleNamespace(machines=[MachineInfo(*each, None, {}) for each in night]) for night in nights]
    types = remembered_types(runs)
    assert types == {"a": {"znver4"}, "b": {"skylake"}}
    known, unknown = absences({**types, "c": set()}, ["znver4"])
    assert known.startswith("skylake was not validated") and "from b;" in known
    assert unknown.startswith("an unknown type") and "from c;" in unknown
