"""What an instruction really costs on a simulated core, from its uops alone."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import combinations, product

from pyexegesis.codec import EncodingError, load_codec
from pyexegesis.isa import Instruction
from pyexegesis.tables import load_isa
from rehearsal.core import Core
from rehearsal.loops import DECODERS
from rehearsal.pipeline import Flag
from rehearsal.uops import cost, microcode_cycles, uops_of

MEMORY = "memory"
_CYCLES_TO_ISSUE_AND_RETIRE = 2


class Truth:
    def __init__(self, core: Core, instruction: Instruction) -> None:
        self.core, self.instruction = core, instruction
        self._decoder = DECODERS[core.arch]
        self._root = self._decoder.root
        self.decoded = self._decoder.decode(load_codec(core.arch).encode(instruction))
        self._uops = uops_of(core, self.decoded)
        self.row = cost(core, self.decoded).row  # 0 if the table lacks it, and it only has a stand-in
        self.uops = sum(bool(uop.flags & Flag.SLOT) for uop in self._uops)
        self.fuses_with_itself = bool(self._uops[-1].leads & self._uops[0].follows)

    @cached_property
    def port_usage(self) -> Mapping[str, int]:
        """Uops by their set of ports, a character a port."""
        return Counter(uop.ports for uop in self._uops if uop.ports)

    @cached_property
    def held(self) -> Mapping[str, int]:
        """The cycles for which it keeps each unit that is not pipelined, and `dispatch`."""
        held = Counter({"dispatch": microcode_cycles(self.core, self.uops)})
        if self._uops[0].flags & Flag.FENCE:
            held["dispatch"] = sum(uop.latency for uop in self._uops) + _CYCLES_TO_ISSUE_AND_RETIRE
        for uop in self._uops:
            held[uop.unit] += uop.hold
        return +held

    @cached_property
    def inverse_throughput(self) -> float:
        """No set of ports can take the uops that are confined to it any faster than one a cycle each."""
        usage = self.port_usage
        limits = [self.uops / (1 + self.fuses_with_itself) / self.core.dispatch_width, *self.held.values()]
        limits.append(self.decoded.is_taken / self.core.taken_branches)
        for size in range(1, len(usage) + 1):
            for sets in combinations(usage, size):
                limits.append(sum(usage[each] for each in sets) / len({*"".join(sets)}))
        return max(limits)

    def latency(self, source: str, destination: str) -> int | None:
        """Between ends that are named as in a record's paths. None if the one does not wait for the other."""
        ready = dict.fromkeys(self._registers(source), 0)
        found = []
        for uop in self._uops:
            starts = [
                ready[name] - uop.early * (not at) for at, name in enumerate(uop.reads) if name in ready
            ]
            done = max(starts) + uop.latency if starts else None
            if source == MEMORY and uop.flags & Flag.LOAD:
                done = 0
            for name in uop.writes:
                ready.pop(name, None)
                if done is not None:
                    ready[name] = done
            if done is not None and destination == MEMORY and uop.flags & Flag.STORE:
                found.append(done - uop.latency)
        written = {name for uop in self._uops for name in uop.writes}
        found += [ready[name] for name in self._registers(destination) if name in ready and name in written]
        return max(found, default=None)

    def longest_latency(self, with_address: bool) -> int:
        """An access adds nothing to a path that starts or ends in memory."""
        opcode = self.instruction.opcode
        ends = [f"op{at}" for at, operand in enumerate(opcode.operands) if with_address or not operand.role]
        ends += [MEMORY, *opcode.implicit_reads, *opcode.implicit_writes]
        return max(self.latency(*pair) or 0 for pair in product(ends, ends))

    def crosses_files(self, source: str, destination: str) -> bool:
        """Whether the path starts or ends in memory, or leads from one register file to another."""
        if MEMORY in (source, destination):
            return True
        names = [*self._registers(source), *self._registers(destination)]
        return len({self._decoder.file_of(name) for name in names}) > 1

    def with_distinct_registers(self) -> "Truth":
        """A chain gives several operands one register, and the path of each would not be told apart."""
        opcode, own = self.instruction
        isa = load_isa(self.core.arch)
        taken = {name for each in opcode.implicit_reads + opcode.implicit_writes for name in self._root(each)}
        operands = []
        for operand, value in zip(opcode.operands, own, strict=True):
            if operand.tied_to is not None:
                value = operands[operand.tied_to]
            elif (
                operand.kind == "register"
                and operand.role != "segment"
                and (value or operand.role == "index")
            ):
                choices = [value] * bool(value) + [*isa.register_classes[operand.register_class]]
                value = next((each for each in choices if taken.isdisjoint(self._root(each))), value)
                taken.update(self._root(value))
            operands.append(value)
        try:
            return Truth(self.core, Instruction(opcode, tuple(operands)))
        except EncodingError:  # as with AH beside a register that needs a prefix
            return self

    def _registers(self, end: str) -> Iterable[str]:
        name = end.partition(".")[0]
        if name.startswith("op"):
            name = self.instruction.operands[int(name[2:])]
        return self._root(name) if isinstance(name, str) and name != MEMORY else ()
