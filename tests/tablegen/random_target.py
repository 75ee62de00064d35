"""Random targets that mix the constructs of a machine model, some of them with faults."""

PREDICATES = {
    "IsSame": "MCSchedPredicate<CheckSameRegOperand<1, 2>>",
    "IsZero": "MCSchedPredicate<CheckZeroOperand<3>>",
    "IsBig": "MCSchedPredicate<CheckNot<CheckImmOperandLT<3, 4>>>",
    "IsOdd": "MCSchedPredicate<CheckAny<[CheckInvalidRegOperand<2>, CheckRegOperand<1, R3>]>>",
    "IsA1": "MCSchedPredicate<CheckOpcode<[A1]>>",
    "IsFast": "FeatureSchedPredicate<FeatureFast>",
    "IsBoth": "AllOfSchedPreds<[IsSame, IsBig]>",
}
INSTRUCTIONS = ["A1", "A2", "A10", "AB", "AB1", "B", "B1_rr", "B2_rm", "C"]
PATTERNS = [
    "A[0-9]",
    "^A1$",
    "AB?1",
    "B(1|2)_r.",
    "^C|_rm",
    "A.*0",
    "(A|B)1",
    "AB|B$",
    "A[^1]+$",
    "B[[:digit:]]",
]
WRITES = ["W0", "W1", "W2", "W10"]
READS = ["Rd0", "Rd1"]
ITINERARY_CLASSES = ["IC0", "IC1"]


def listed(items):
    return f"[{', '.join(map(str, items))}]"


class TargetWriter:
    def __init__(self, random, fault_rate):
        self.random = random
        self.fault_rate = fault_rate
        self.lines = ['include "base.td"']

    def chance(self, probability):
        return self.random.random() > 1 - probability

    def slip(self):
        return self.chance(self.fault_rate)

    def some(self, items, least=1, most=2):
        return [self.random.choice(items) for _ in range(self.random.randint(least, most))]

    def distinct(self, items, least=1, most=2):
        return self.random.sample(items, self.random.randint(least, min(most, len(items))))

    def add(self, *lines):
        self.lines += lines

    def text(self):
        self.add(
            *(f"def {name} : SchedWrite;" for name in WRITES), *(f"def {name} : SchedRead;" for name in READS)
        )
        self.add(*(f"def {name} : InstrItinClass;" for name in ITINERARY_CLASSES))
        self.add(f"def Seq : WriteSequence<{listed(self.some(WRITES))}, {self.random.randint(1, 3)}>;")
        for name in INSTRUCTIONS:
            self.instruction(name)
        self.add(f"def Z : Op, Sched<{listed(WRITES)}>;")
        self.add(*(f"def {name} : {definition};" for name, definition in PREDICATES.items()))
        for model in ["M", "N", "O"][: self.random.randint(1, 3)]:
            self.model(model)
        return "\n".join(self.lines) + "\n"

    def instruction(self, name):
        operands = self.some([*WRITES, "Seq"], least=0 if self.chance(0.2) else 1) + self.some(READS, least=0)
        sched = "" if self.slip() else f", Sched<{listed(operands)}>"
        itinerary = self.random.choice(["NoItinerary", "NoItinerary", *ITINERARY_CLASSES])
        requires = ", Requires<[HasVector]>" * self.chance(0.3)
        pseudo = "let isPseudo = 1;" * self.chance(0.2)
        self.add(f"def {name} : Op{sched}{requires} {{ let Itinerary = {itinerary}; {pseudo} }}")

    def model(self, name):
        stages = f"[InstrStage<{self.random.randint(1, 3)}, [{name}Unit]>], {listed(self.some([1, 2], 0, 3))}"
        entries = [f"InstrItinData<{each}, {stages}>" for each in self.distinct(ITINERARY_CLASSES, least=0)]
        self.add(
            f"def {name}Unit : FuncUnit;",
            f"def {name}Itineraries : ProcessorItineraries<[{name}Unit], [], {listed(entries)}>;",
            f"def {name}Model : SchedMachineModel {{ let IssueWidth = {self.random.randint(-1, 6)};",
            f"let CompleteModel = {self.chance(0.2):d}; let FullInstRWOverlapCheck = {self.chance(0.7):d};",
            f"let UnsupportedFeatures = [HasVector]; let Itineraries = {name}Itineraries; }}",
            f"let SchedModel = {name}Model in {{",
        )
        resources = self.resources(name)
        plain = [f"{name}Write{number}" for number in range(3)]
        self.add(*(f"def {write} : SchedWriteRes<{self.figures(resources)}" for write in plain))
        self.add(f"def {name}Read : SchedReadAdvance<{self.advance()}>;")
        writes, reads = self.compounds(name, [*plain, "W0"], [f"{name}Read", "ReadDefault", "NoReadAdvance"])
        for write in WRITES:
            for _ in range(self.random.choice([0, 2]) if self.slip() else 1):
                if write != "W0" and self.chance(0.4):
                    self.add(
                        f"def : SchedAlias<{write}, {self.random.choice([w for w in writes if w != 'W0'])}>;"
                    )
                else:
                    self.add(f"def : WriteRes<{write}, {self.figures(resources)}")
        for read in READS:
            if self.chance(0.3):
                self.add(f"def : SchedAlias<{read}, {self.random.choice([reads[0], reads[-1]])}>;")
            elif not self.slip():
                self.add(f"def : ReadAdvance<{read}, {self.advance()}>;")
        self.mappings([*writes, *WRITES, "Seq"], reads + READS)
        self.add(
            *(f"def : RetireControlUnit<{self.random.randint(0, 99)}, 2>;" for _ in range(1 + self.slip()))
        )
        self.add("}", f'def : ProcessorModel<"{name}", {name}Model, []>;')
        self.add(f'def : ProcessorModel<"{name}-fast", {name}Model, [FeatureFast]>;')

    def resources(self, name):
        units = [f"{name}P{number}" for number in (0, 1, 2, 10)]
        for position, unit in enumerate(units):
            parent = self.random.choice(units[:position]) if position and self.chance(0.25) else "?"
            self.add(f"def {unit} : ProcResource<{self.random.randint(1, 3)}> {{ let Super = {parent}; }}")
        groups = {
            f"{name}P0{number}": self.distinct(units, most=3) for number in range(self.random.randint(0, 3))
        }
        if not self.slip():
            groups[f"{name}Any"] = units
        self.add(*(f"def {group} : ProcResGroup<{listed(members)}>;" for group, members in groups.items()))
        return units + list(groups)

    def figures(self, resources):
        used = self.some(resources, least=0, most=3)
        values = {"Latency": self.random.randint(-1, 9), "NumMicroOps": self.random.randint(0, 3)}
        if self.chance(0.6):
            values["ReleaseAtCycles"] = listed(
                self.random.randint(1, 5) for _ in range(len(used) + self.slip())
            )
        if self.chance(0.2):
            values["AcquireAtCycles"] = listed(self.random.randint(0, 1) + 5 * self.slip() for _ in used)
        flags = ["BeginGroup", "EndGroup", "SingleIssue", "RetireOOO", "Unsupported"]
        values |= {flag: 1 for flag in flags if self.chance(0.05)}
        return f"{listed(used)}> {{ {' '.join(f'let {field} = {each};' for field, each in values.items())} }}"

    def advance(self):
        producers = self.distinct(WRITES, least=0)
        tunables = self.some([-1, 0, 2], least=0, most=len(producers))
        return f"{self.random.randint(-2, 4)}, {listed(producers)}, {listed(tunables)}"

    def cases(self, choices, most):
        predicates = self.distinct(list(PREDICATES)) + ["NoSchedPred"] * self.chance(0.9)
        if self.chance(0.1):
            self.random.shuffle(predicates)
        return listed(f"SchedVar<{each}, {listed(self.some(choices, most=most))}>" for each in predicates)

    def compounds(self, name, writes, reads):
        """Sequences and variants, each of which may use those before it."""
        for number in range(self.random.randint(0, 3)):
            if self.chance(0.3):
                repeat = self.random.randint(1, 2)
                self.add(f"def {name}C{number} : WriteSequence<{listed(self.some(writes))}, {repeat}>;")
            else:
                variadic = f"let Variadic = {self.chance(0.3):d};"
                self.add(f"def {name}C{number} : SchedWriteVariant<{self.cases(writes, 2)}> {{ {variadic} }}")
            writes = [*writes, f"{name}C{number}"]
        most = self.random.randint(1, 2)
        self.add(
            f"let Variadic = {most > 1:d} in def {name}Reads : SchedReadVariant<{self.cases(reads, most)}>;"
        )
        return writes, [*reads, f"{name}Reads"]

    def mappings(self, writes, reads):
        def operands():
            return listed(self.some(writes, least=0 if self.chance(0.1) else 1) + self.some(reads, least=0))

        self.add("def : InstRW<[W0], (instrs COPY)>;")
        if self.chance(0.5):
            patterns = ", ".join(f'"{pattern}"' for pattern in self.distinct(PATTERNS))
            self.add(f"def : InstRW<{operands()}, (instregex {patterns})>;")
            free = INSTRUCTIONS if self.slip() else ["Z"]
        else:
            free = INSTRUCTIONS
        names = self.distinct(free, least=0, most=6)
        for chosen in filter(None, [names[:1], names[1:3], names[3:]]):
            self.add(f"def : InstRW<{operands()}, (instrs {', '.join(chosen)})>;")
        for itinerary in self.distinct(ITINERARY_CLASSES, least=0):
            self.add(f"def : ItinRW<{operands()}, [{itinerary}]>;")


def random_target(random, fault_rate=0.0):
    return TargetWriter(random, fault_rate).text()
