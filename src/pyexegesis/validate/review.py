"""A set of results with its findings: what every report is made from."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from pyexegesis.analysis.checks import Check, Result, checks_of
from pyexegesis.analysis.code_error import CodeError, code_errors
from pyexegesis.analysis.ranking import ClassFindings, group_by_class
from pyexegesis.analysis.redundancy import repeated_findings
from pyexegesis.core.changes import FailOn, Standing, State, fails
from pyexegesis.core.facts import Fact
from pyexegesis.core.files import StrPath
from pyexegesis.core.keys import Key
from pyexegesis.core.measurement import Measurement
from pyexegesis.errors import InputError, MeasurementError
from pyexegesis.formats.measurements import measurement_of
from pyexegesis.validate.accepted import Accepted

if TYPE_CHECKING:
    from pyexegesis.analysis.causes import Cause


class ReviewedFact(NamedTuple):
    fact: Fact  # with the value that its repeats settled on
    check: Check | None
    standing: Standing | None


class Review:
    def __init__(
        self,
        checked: Iterable[Result],
        standings: Mapping[Key, Standing] | None,
        accepted: Accepted,
        fail_on: FailOn = "new",
        errors: Sequence[str] = (),
        model: StrPath | None = None,
    ) -> None:
        """`standings` is None where there is no baseline. `errors` says why the results are not reliable.

        `model` is the file that judged them, where that is known.
        """
        self.model = model
        self.is_narrowed = False
        self.checked = list(checked)
        self.checks = checks_of(self.checked)
        if standings is None:
            standings = {check.key: Standing("found") for check in self.checks if check.verdict == "differs"}
        self.standings = dict(standings)
        for check in self.checks if accepted else ():
            if check.verdict == "differs" and check.key in standings and accepted.covers(check):
                self.standings[check.key] = standings[check.key]._replace(state="accepted")
        for port, throughput in repeated_findings(self.checks):
            # It is shown only if it alone would fail the run.
            states = [self.standings[key].state for key in (port, throughput) if key in self.standings]
            if len(states) == 2 and (fails(fail_on, states[1]) or not fails(fail_on, states[0])):
                del self.standings[port]
        self.findings = self.findings_of(self.checks)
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

    @property
    def has_differences(self) -> bool:
        return any(check.verdict == "differs" for check, _ in self.findings)

    @cached_property
    def causes(self) -> list["Cause"]:
        """The findings by the definition to edit, the most important first."""
        if not self.has_differences:
            return []
        from pyexegesis.analysis.causes import find_causes

        return find_causes(self.checks, self.standings, self.model)

    @cached_property
    def code_errors(self) -> list[CodeError]:
        """For each CPU on which blocks, loops or snippets were timed."""
        return code_errors(self.checked)

    @cached_property
    def cause_of(self) -> dict[Key, "Cause"]:
        return {check.key: cause for cause in self.causes for check in cause.findings}

    def narrowed(self, results: Iterable[Result], causes: Iterable["Cause"] | None = None) -> "Review":
        """Some of its records; with `causes`, only theirs. A cause keeps the figures of the whole."""
        causes = None if causes is None else list(causes)
        keys = (
            self.standings.keys()
            if causes is None
            else {check.key for each in causes for check in each.findings}
        )
        kept = [each for each in results if causes is None or any(check.key in keys for check in each.checks)]
        standings = {check.key: self.standings[check.key] for check in checks_of(kept) if check.key in keys}
        review = Review(kept, standings, Accepted({}), self.fail_on, (), self.model)
        review.errors, review.is_narrowed = self.errors, True
        # Fitting a whole model takes seconds, and only a finding has a cause.
        whole = self.causes if review.has_differences else []
        review.causes = [each for each in whole if any(check.key in standings for check in each.findings)]
        return review

    @cached_property
    def facts(self) -> list[ReviewedFact]:
        """What `machine` would list, and whatever else about the core has a standing."""
        facts = []
        for result in self.checked:
            if result.observation.is_fact:
                record, check = measurement_of(result), next(iter(result.checks), None)
                if check:
                    record = record._replace(value=check.value, bound=check.bound, verdict=check.verdict)
                facts.append(
                    ReviewedFact(Fact.of(record), check, self.standings.get(check.key) if check else None)
                )
        return [each for each in facts if each.fact.is_noteworthy or each.standing]

    def findings_of(self, checks: Iterable[Check]) -> list[tuple[Check, Standing]]:
        """The checks that have a standing, each with it: findings, and values that have moved."""
        return [(check, standing) for check in checks if (standing := self.standings.get(check.key))]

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
                    {
                        "path": check.model_key.path,
                        "value": check.value,
                        "bound": check.bound,
                        "compared": round(check.as_compared().value, 4),
                        "model": check.model,
                        "readings": check.readings,
                        **standing._asdict(),
                        "cause": cause.name if (cause := self.cause_of.get(check.key)) else None,
                    }
                    for check, standing in self.findings_of(result.checks)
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
