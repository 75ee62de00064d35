"""Names for measured sets of ports. A model may lend its names, and never a value."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from pyexegesis.isa import Instruction
from pyexegesis.measure.uops.blocking import Blocker
from pyexegesis.measure.uops.survey import Survey
from pyexegesis.sched.model import Model, NoPrediction

Fitting = Mapping[frozenset[str], str]
"""By their units: the resources of an instruction in the model that are as large as its measured set."""


class _Claim(NamedTuple):
    votes: int
    blocker: Blocker
    resource: str
    units: frozenset[str]


def set_names(survey: Survey, model: Model | None, example: Callable[[str], Instruction]) -> dict[str, str]:
    """For each blocker, the model's resource if exactly one fits, and else `ports(BLOCKER)`."""
    names = {blocker.opcode: f"ports({blocker.opcode})" for blocker in survey.blockers}
    if model is None:
        return names
    fitting = {
        member: _fitting(example(member), blocker.size, model)
        for blocker in survey.blockers
        for member in blocker.members
    }
    claims = list(filter(None, [_claim(blocker, survey, fitting) for blocker in survey.blockers]))
    for claim in claims:
        rivals = [other for other in claims if other is not claim and _contradict(claim, other, survey)]
        if all(rival.votes < claim.votes for rival in rivals):
            names[claim.blocker.opcode] = claim.resource
    return names


def counters_name(counters: Sequence[str], model: Model) -> str:
    """The model's resource that has just the units of these counters."""
    units = frozenset(unit for counter in counters for unit in model.units_of(counter))
    fitting = (name for name in model.resources if model.units_of(name) == units)
    return counters[0] if len(counters) == 1 else next(fitting, "|".join(counters))


def _claim(blocker: Blocker, survey: Survey, fitting: Mapping[str, Fitting]) -> _Claim | None:
    """The units on which the model puts most of the set's members, and few members of other sets."""
    votes = Counter(units for member in blocker.members for units in fitting[member])
    for units, count in votes.most_common(1):
        others = [each for each in survey.blockers if each is not blocker and each.size == blocker.size]
        strays = sum(units in fitting[member] for other in others for member in other.members)
        if 2 * count > votes.total() and count > strays:
            resource = next(fitting[member][units] for member in blocker.members if units in fitting[member])
            return _Claim(count, blocker, resource, units)
    return None


def _fitting(instruction: Instruction, size: int, model: Model) -> Fitting:
    prediction = model.predict(instruction)
    used = () if isinstance(prediction, NoPrediction) else prediction.resources
    # An itinerary's units are no resources.
    units = {name: model.units_of(name) for name in used if name in model.resources}
    return {each: name for name, each in units.items() if sum(map(model.copies_of, each)) == size}


def _contradict(one: _Claim, other: _Claim, survey: Survey) -> bool:
    """Whether the model's two resources share ports that the two measured sets do not."""
    small, large = sorted((one, other), key=lambda claim: claim.blocker.size)
    if large.blocker.is_masked or large.blocker.opcode in small.blocker.inside:
        return False
    are_apart = survey.shared_ports(small.blocker, large.blocker) == 0
    return small.units <= large.units or (are_apart and not small.units.isdisjoint(large.units))
