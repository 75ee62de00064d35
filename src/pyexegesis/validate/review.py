"""A set of results with its findings: what every report is made from."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from pyexegesis.analysis.checks import Check, Result, checks_of
from pyexegesis.analysis.findings.classes import ClassFindings, group_by_class
from pyexegesis.core.changes import FailOn, Standing, State, fails
from pyexegesis.core.findings import Key
from pyexegesis.core.measurement import Measurement
from pyexegesis.errors import InputError, MeasurementError
from pyexegesis.formats.measurements import measurement_of
from pyexegesis.validate.accepted import Accepted
from pyexegesis.validate.baseline import Baseline, standing_of
from pyexegesis.validate.doubts import Noise


class Review:
    def __init__(
        self,
        checked: Iterable[Result],
        standings: Mapping[Key, Standing],
        accepted: Accepted,
        fail_on: FailOn = "new",
        errors: Sequence[str] = (),
    ) -> None:
        """`errors` says why the results are not to be relied on, or are not whole."""
        self.checked = list(checked)
        self.checks = checks_of(self.checked)
        self.standings = dict(standings)
        for check in self.checks if accepted else ():
            if (
                (standing := standings.get(check.key))
                and check.verdict == "differs"
                and accepted.covers(check)
            ):
                self.standings[check.key] = standing._replace(state="accepted")
        self.fail_on = fail_on
        self.without_model = cpus_without_model(self.checks)
        self.errors = [*errors, *(no_model_error(cpu) for cpu in self.without_model if fail_on != "never")]

    @property
    def records(self) -> list[Measurement]:
        return list(map(measurement_of, self.checked))

    @property
    def model_ids(self) -> dict[str, str]:
        """By target ID."""
        return {each.observation.cpu: name for each in self.checked if (name := each.assessment.model_id)}

    @cached_property
    def groups(self) -> list[ClassFindings]:
        """The findings by scheduling class, the most important first."""
        return group_by_class(
            check for check in self.checks if check.verdict != "differs" or check.key in self.standings
        )

    def fails(self, state: State) -> bool:
        return fails(self.fail_on, state)

    @property
    def exit_code(self) -> int:
        """CI may let a noisy host pass, so that code never stands for findings or for a missing model."""
        if any(self.fails(standing.state) for standing in self.standings.values()):
            return 1
        if self.without_model and self.fail_on != "never":
            return InputError.exit_code
        return MeasurementError.exit_code if self.errors else 0

    @cached_property
    def counts(self) -> dict[str, Counter[str]]:
        """For each CPU: records by status, values by verdict, and findings by state."""
        counts: dict[str, Counter[str]] = {}
        for tally in (
            Counter([(each.observation.cpu, each.observation.status) for each in self.checked]),
            Counter([(check.key.cpu, check.verdict or "unjudged") for check in self.checks]),
            Counter([(key.cpu, standing.state) for key, standing in self.standings.items()]),
        ):
            for (cpu, name), count in tally.items():
                counts.setdefault(cpu, Counter())[name] = count
        return counts

    def as_records(self) -> Iterator[dict[str, Any]]:
        """`measure`'s records, each with its class and its findings."""
        for result in self.checked:
            yield measurement_of(result).as_record() | {
                "sched_class": result.assessment.sched_class,
                "findings": [
                    finding_fields(check, standing)
                    for check in result.checks
                    if (standing := self.standings.get(check.key))
                ],
            }


def cpus_without_model(checks: Sequence[Check]) -> list[str]:
    """Those with measured values, and no verdict of any kind on one."""
    return sorted({check.key.cpu for check in checks} - {check.key.cpu for check in checks if check.verdict})


def no_model_error(cpu: str) -> str:
    return (
        f"nothing was judged on {cpu}, since no scheduling model describes it; give a --model or a --cpu "
        "that has one, or --fail-on never to keep only the measurements"
    )


def finding_fields(check: Check, standing: Standing) -> dict[str, Any]:
    return {
        "path": check.key.path,
        "value": check.value,
        "bound": check.bound,
        "model": check.model,
        "readings": check.readings,
        **standing._asdict(),
    }


def trusted(checked: Iterable[Result], noise: Iterable[Noise]) -> list[Check]:
    noisy = {each.machine for each in noise}
    return checks_of(each for each in checked if (each.observation.machine or "") not in noisy)


def standings_against(baseline: Baseline | None, checks: Iterable[Check]) -> dict[Key, Standing]:
    if baseline is None:
        return {check.key: Standing("found") for check in checks if check.verdict == "differs"}
    return {
        check.key: standing for check in checks if (standing := standing_of(check, baseline.get(check.key)))
    }
