"""Whether a finding is borne out: the core does what it says, and llvm-mca errs on the side that it says."""

from bisect import bisect
from itertools import combinations
from typing import NamedTuple

from pyexegesis.arch.example import example_instruction
from pyexegesis.core.ports import parse_map
from second_opinion import loops
from second_opinion.bench import SCRATCH, ZERO, CannotCheck, Loop
from second_opinion.loops import End, Form

_SHARE, _CYCLES = 0.1, 0.02  # two values are the same within either
_BODIES = (96, 240, 600)
_FEW_LINKS, _MANY_LINKS = 4, 12  # after a fence, so that they fit in the scheduler
_COUNTED_COPIES, _ROOTS, _LARGEST_BUFFER = 6, 20, 1024
_DELAYS = 30  # one-cycle additions, which outlast a chain through memory or a lock
_WIDE = "-dispatch=32"  # so that only its ports limit llvm-mca


class Opinion(NamedTuple):
    here: float
    modelled: float
    objection: str = ""


def same(one, other, cycles=_CYCLES):
    return abs(one - other) <= max(_SHARE * min(abs(one), abs(other)), cycles)


def opinion(check, here, modelled, reproduces):
    if not reproduces:
        return Opinion(here, modelled, "another value")
    if same(here, modelled, 0.04) and abs(here - modelled) < 0.7:
        return Opinion(here, modelled, "llvm-mca agrees with the core")
    if (here > modelled) != (check.as_compared().value > check.model):
        return Opinion(here, modelled, "llvm-mca errs on the other side")
    return Opinion(here, modelled)


def review(check, bench):
    if check.path:
        return latency(check, Form(check.path.instruction or check.observation.instructions[0]), bench)
    form = Form(check.observation.instructions[0])
    if not form.opcode.traits.isdisjoint(("return", "indirect")):
        raise CannotCheck("a return or an indirect jump is timed by how it is predicted")
    if check.key.is_port:
        return ports(check, form, bench)
    return (uop_count if check.key.is_uop_count else throughput)(check, form, bench)


def quickest_copies(form, bench):
    tried = [loops.copies(form)]
    if form.shared or form.rereads_flags:
        tried = [loops.copies(form, cut) for cut in (1, 4, 6, 8, 12)] + tried * (
            "div" not in form.opcode.mnemonic
        )
    elif form.rereads(form.copies(1)[0]):
        tried.append(loops.copies(form, 1))
    return min([(bench.cycles(loop, _BODIES), loop) for loop in tried])


def throughput(check, form, bench):
    here, loop = quickest_copies(form, bench)
    # Where the core is the quicker, any loop that beats the model refutes it.
    is_bound = here < check.value < check.model if check.bound == "upper" else False
    return opinion(check, here, bench.modelled(loop), same(here, check.value) or is_bound)


def latency(check, form, bench):
    operands = form.copies(1)[0]
    source, output = [End(name, form, operands) for name in (check.path.source, check.path.destination)]
    back, cycles, crossings = loops.way_back(form, output, source)
    cuts = loops.cuts(form, operands, source)
    trip = Loop((*back, *cuts, form.text(operands), *form.after()), form.setup())
    if source.file == output.file == "mask" and back:
        # Two copies hand the value to each other, as no helper has one pace.
        swap = {source.register: output.register, output.register: source.register}
        trip = Loop(
            (form.text(operands), form.text([swap.get(each, each) for each in operands])), trip.setup, 2
        )
        cycles = 0
    elif (
        cycles
        and not crossings
        and SCRATCH in back[0] + back[-1]
        and bench.cycles(trip) > cycles + check.value + 0.5
    ):
        at = len(back) - 1 - (source.is_address and source.file == "general")
        delays = [f"add {ZERO}, {SCRATCH}"] * _DELAYS
        trip, cycles = trip._replace(lines=(*trip.lines[:at], *delays, *trip.lines[at:])), cycles + _DELAYS
    if cycles is None:
        there = loops.way_back(form, source, output)[0]
        cycles = bench.cycles(Loop((*there, *back), form.setup(), 2))
    here = bench.cycles(trip)
    # llvm-mca lets no load wait for a store, so the model's figure is that from the address.
    modelled_trip = trip
    if source.file == "memory":
        base = next(at for at, each in enumerate(form.opcode.operands) if each.role == "base")
        address = End(f"op{base}.base", form, operands)
        by_address = loops.way_back(form, output, address)[0]
        modelled_trip = trip._replace(lines=(*by_address, *trip.lines[len(back) :]))
    if form.is_x87 and not crossings:  # llvm-mca does not follow the x87 stack
        modelled = bench.modelled_latency(form.text(operands))
        return opinion(check, here - cycles, modelled, same(here - cycles, check.value, 0.3))
    modelled = bench.modelled(modelled_trip)
    if not crossings:
        said = opinion(check, here - cycles, modelled - cycles, same(here - cycles, check.value, 0.3))
        return _unless_short(said, trip, bench, cycles)
    if here - cycles - crossings < check.model - 0.5:
        return opinion(check, here - cycles - crossings, min(check.model, modelled), True)
    plain = loops.plain(form, source, output)
    if check.path.kind == "round_trip" or not plain:
        return _unless_short(opinion(check, here, modelled, True), trip, bench)
    plain_trip = trip._replace(lines=(*back, *plain))
    plain_here = bench.cycles(plain_trip)
    if source.file == "mask" and (short := _short(plain_trip, bench)) < plain_here - 0.5:
        plain_here = short  # so it takes one cycle, as llvm-mca says, and the rest is the way back's
    elif source.file != "memory" and (whole := opinion(check, here, modelled, True)).objection:
        return whole  # the whole trip must err on the finding's side too
    if source.file == "memory":
        back, plain = by_address, loops.plain(form, address, output)
    plain_modelled = bench.modelled(trip._replace(lines=(*back, *plain)))
    said = opinion(check, here - plain_here, modelled - plain_modelled, True)
    return _unless_short(said, trip, bench, _short(plain_trip, bench))


def _unless_short(said, trip, bench, less=0):
    """A model may have the latency of a chain that does not fill the scheduler."""
    if said.objection or said.here < said.modelled:
        return said
    is_short = abs(_short(trip, bench) - less - said.modelled) < 0.4
    return said._replace(objection="a short chain agrees") if is_short else said


def _short(trip, bench):
    few, many = [
        bench.cycles(trip._replace(lines=("lfence", *trip.lines * links)), [1])
        for links in (_FEW_LINKS, _MANY_LINKS)
    ]
    return (many - few) / (_MANY_LINKS - _FEW_LINKS)


def uop_count(check, form, bench):
    """Each uop takes the place of a NOP in the reorder buffer. Every helper is one uop."""
    loop = loops.copies(form, count=_COUNTED_COPIES)
    empty, filled = [_most_nops(loop._replace(lines=lines), form, bench) for lines in ((), loop.lines)]
    here = round((empty - filled - len(loop.lines)) / loop.copies) + 1
    reproduces = same(here, check.value) or (check.bound == "upper" and here < check.value)
    return opinion(check, here, bench.modelled_uops(form.text(form.copies(1)[0])), reproduces)


def _most_nops(loop, form, bench):
    """After a chain of square roots and the loop's lines, with which the next chain still overlaps it."""
    root = "sqrtpd %xmm{}, %xmm14" if form.is_legacy or form.is_x87 else "vsqrtpd %xmm{}, %xmm14"
    roots = (root.format(15), *[root.format(14)] * _ROOTS)

    def cycles(nops):
        return bench.cycles(Loop((*roots, *loop.lines, *["nop"] * nops), loop.setup), [1])

    middle = (cycles(0) + bench.cycles(Loop((root.format(14),), loop.setup)) * _ROOTS) / 2
    return bisect(range(_LARGEST_BUFFER), middle, key=cycles)


def least_cycles(usage):
    """If each uop went to the best of its ports."""
    unions = [set().union(*some) for size in range(len(usage)) for some in combinations(usage, size + 1)]
    return max(
        [sum(uops for ports, uops in usage.items() if ports <= union) / len(union) for union in unions]
    )


def ports(check, form, bench):
    """Among copies of an instruction that keeps a set of ports busy, it adds the time of the uops that cannot
    leave the set. The claimed ports must explain a mix that the model gets wrong, and fail in none that it
    gets right."""
    claim = {frozenset(name[1:]): uops for name, uops in check.observation.port_usage.items()}
    alone, _ = quickest_copies(form, bench)
    wins, losses = [], []
    for found, name in [
        (each, name) for each in parse_map(check.observation.ports.map) for name in each.members
    ]:
        blocker = Form(str(example_instruction(loops.ISA.opcode(name), loops.ISA)))
        count = found.size * max(2, round(2 * alone + 0.5))
        try:
            busy, mix = loops.mixed(form, blocker, count)
            added = (bench.cycles(mix, _BODIES[:2]) - bench.cycles(busy, _BODIES[:2])) * found.size
            if not same(bench.cycles(busy, _BODIES[:2]), count / found.size):
                continue
            base = bench.modelled(busy, _WIDE)
            modelled = (bench.modelled(mix, _WIDE) - base) * count / base
        except (CannotCheck, ZeroDivisionError):
            continue
        claimed = least_cycles(claim | {found.ports: claim.get(found.ports, 0) + count}) * found.size - count
        bench.log.append(f"{found.name}: {added:.2f} uops stay; claimed {claimed:.2f}, model {modelled:.2f}")
        if abs(claimed - modelled) > 0.5:
            (wins if abs(added - claimed) < abs(added - modelled) else losses).append(
                Opinion(added, modelled)
            )
    loop = loops.copies(form)
    if (
        claim
        and same(alone, least_cycles(claim))
        and not same(alone, modelled := bench.modelled(loop, _WIDE))
    ):
        wins.append(Opinion(alone, modelled))
    if len(wins) > len(losses):
        return wins[0]
    return (losses or [Opinion(alone, alone)])[0]._replace(
        objection="no mix favours its ports over the model's"
    )
