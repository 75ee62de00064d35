from pyexegesis.analysis.checks import Result
from pyexegesis.core.observation import Observation, Ports
from pyexegesis.validate.sharing import Sharing


def result(uops, value):
    ports = Ports({"p01": uops})
    return Result(Observation("ADD64rr", "uops", "znver3", "x86_64", None, "ok", value=value, ports=ports))


def test_equal_values_become_one_object_and_no_number_changes_its_type_or_sign():
    results = [result(1, 0.0), result(1.0, -0.0), result(1, 1), result(1.0, 1.0)]
    shared = list(map(Sharing(), results))
    assert repr(shared) == repr(results)
    assert shared[0].observation.ports.uops is shared[2].observation.ports.uops
