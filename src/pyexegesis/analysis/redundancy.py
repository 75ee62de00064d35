"""Port findings that only say again what a throughput finding says."""

from collections.abc import Iterator, Sequence

from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.tolerance import verdict_of
from pyexegesis.core.keys import Key
from pyexegesis.model.pressure import least_cycles


def repeated_findings(checks: Sequence[Check]) -> Iterator[tuple[Key, Key]]:
    """Each with that finding. The measured ports allow another rate than the model's, on the same side."""
    rates = {
        check.key: check
        for check in checks
        if check.key.mode == "inverse_throughput" and check.verdict == "differs"
    }
    for check in checks if rates else ():
        if check.key.is_port_usage and check.verdict == "differs":
            rate = rates.get(check.key._replace(mode="inverse_throughput", path=""))
            usage = check.observation.port_usage
            if rate and rate.model is not None and usage is not None:
                cycles = least_cycles(usage)
                if verdict_of(cycles, rate.model) == "differs" and (cycles > rate.model) == (
                    rate.value > rate.model
                ):
                    yield check.key, rate.key
