"""Which of a model's resources stand for the measured sets of ports, and which unit for each port."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pyexegesis.analysis.fitting.wanted import Ports
from pyexegesis.analysis.verdicts.port_names import counterparts
from pyexegesis.core.ports import DIGITS, parse_map
from pyexegesis.model.model import Model
from pyexegesis.tables import InstructionSet

Users = Mapping[str, Counter[Ports | None]]
"""For each resource, how many of its opcodes use each set; and under None, how many it has."""
# That a set has a port and its resource lacks the unit says little: the model may just be too narrow.
_AGREEMENT = {(True, True): 1.0, (True, False): -0.6, (False, True): -0.1, (False, False): 0.0}
_SAME_NUMBER = 0.01


class Claim(NamedTuple):
    ports: Ports
    resource: str
    is_whole: bool = False  # it stands for the set beside the units of its ports, as a load queue does


def claims_of(port_map: str, model: Model, isa: InstructionSet, users: Users) -> list[Claim]:
    supers = {each.super_resource for each in model.resources.values()}
    claims = [
        Claim(each.ports, name)
        for each in counterparts(port_map, model, isa).values()
        for units in each.units
        # A super-resource is held through its parts, unless writes list it themselves.
        if (name := _named(units, each.ports, model, users)) not in supers or shares(name, each.ports, users)
        if _is_borne_out(units, each.ports, model, users)
    ]
    for each in parse_map(port_map):
        if all(claim.ports != each.ports for claim in claims):
            taken = Ports().union(*[model.units_of(claim.resource) for claim in claims])
            free = [name for name in users if taken.isdisjoint(model.units_of(name))]
            free = [name for name in free if shares(name, each.ports, users)]
            ranked = Counter({name: users[name][each.ports] for name in free})
            claims += [Claim(each.ports, name) for name, _ in ranked.most_common(1)]
    return [each._replace(is_whole=_is_whole(each, claims, model)) for each in claims]


def shares(name: str, ports: Ports, users: Users) -> bool:
    """Whether most of its opcodes use these ports."""
    return name in users and 2 * users[name][ports] > users[name][None]


def _named(units: Ports, ports: Ports, model: Model, users: Users) -> str:
    names = [name for name in model.resources if model.units_of(name) == units]
    return max(
        names, key=lambda name: (name in users and users[name][ports], not model.resources[name].members)
    )


def _is_borne_out(units: Ports, ports: Ports, model: Model, users: Users) -> bool:
    """False if the model is wrong about a blocker: far more opcodes of these units use some other set."""
    counts = sum([users[name] for name in users if model.units_of(name) == units], Counter[Ports | None]())
    near = sum([number for each, number in counts.items() if each and each & ports])
    return 2 * near >= max([number for each, number in counts.items() if each], default=0)


def _is_whole(claim: Claim, claims: Sequence[Claim], model: Model) -> bool:
    name, resources = claim.resource, model.resources
    others = [each for each in claims if each.resource != name]
    if any(model.units_of(name) & model.units_of(each.resource) for each in others):
        return False
    groups = [each for each in resources.values() if len(each.members) > 1 and each.buffer_size <= 0]
    if not resources[name].members and not any(name in each.members for each in groups):
        near = [each.ports for each in others if each.ports & claim.ports]
        return resources[name].units > 1 or not near or (claim.ports in near and len(claim.ports) > 1)
    # Of two groups for one set, as for a store's address and its data, the ports are the first's.
    rivals = [
        each.resource for each in claims if each.ports == claim.ports and resources[each.resource].members
    ]
    return rivals[:1] not in ([], [name])


def units_by_port(claims: Iterable[Claim], model: Model) -> dict[str, str]:
    """A unit gets the ports that lie among the sets as it does among their resources."""
    pairs = [(each.ports, model.units_of(each.resource)) for each in claims if not each.is_whole]

    def score(unit: str, port: str) -> float:
        agreement = sum([_AGREEMENT[unit in units, port in ports] for ports, units in pairs])
        return agreement + _SAME_NUMBER * (number_of(unit) == DIGITS.index(port))

    scores = {(unit, port): score(unit, port) for ports, units in pairs for unit in units for port in ports}
    found: dict[str, str] = {}
    for unit, port in sorted(scores, key=lambda pair: (-scores[pair], pair)):
        if port not in found and [*found.values()].count(unit) < model.copies_of(unit):
            found[port] = unit
    return found


def number_of(unit: str) -> int:
    return int(match[0]) if (match := re.search(r"\d+$", unit)) else -1
