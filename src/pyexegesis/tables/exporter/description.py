"""What LLVM's descriptors say of any target, before probing and target knowledge add to it."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pyexegesis.isa import Cpu, Feature, Opcode, Operand, Register
from pyexegesis.tables.exporter import Exporter

Requirement = tuple[tuple[str, ...], ...]  # features, as an AND of ORs
# MCOI::OperandType. A target numbers its own types from FIRST_TARGET_TYPE.
UNKNOWN_TYPE, REGISTER_TYPE, MEMORY_TYPE, PCREL_TYPE, FIRST_TARGET_TYPE = 0, 2, 3, 4, 13


@dataclass
class Description:
    """An instruction set while it is being made."""

    llvm_version: str
    opcodes: dict[str, Opcode]
    spellings: dict[str, set[str]]  # every mnemonic of each opcode
    registers: dict[str, Register]
    register_classes: dict[str, tuple[str, ...]]
    cpus: dict[str, Cpu]
    features: dict[str, Feature]
    feature_bits: dict[str, int]
    descriptors: dict[str, dict[str, Any]]  # each opcode as the exporter dumped it
    architectural: frozenset[str] = frozenset()  # features known to be so, though nothing needs them

    def update(self, opcode: Opcode, **changes: Any) -> Opcode:
        self.opcodes[opcode.name] = replace(opcode, **changes)
        return self.opcodes[opcode.name]

    def real_opcodes(self) -> list[Opcode]:
        return [opcode for opcode in self.opcodes.values() if "pseudo" not in opcode.traits]

    def mark_tuning_features(self) -> None:
        """A feature is architectural if a CPU or an opcode needs it, or it extends one that is."""
        tuning = {name for cpu in self.cpus.values() for name in cpu.tuning}
        needed = {name for cpu in self.cpus.values() for name in cpu.features}
        needed |= {name for opcode in self.opcodes.values() for names in opcode.features for name in names}
        needed |= {name for name, feature in self.features.items() if feature.implies & needed} - tuning
        needed |= {implied for name in needed for implied in self.features[name].implies}
        needed |= self.architectural - tuning
        self.features = {name: f._replace(is_tuning=name not in needed) for name, f in self.features.items()}
        # A few CPUs list architectural features among their tuning flags.
        self.cpus = {
            name: Cpu(name, cpu.features | (cpu.tuning & needed), cpu.tuning - needed)
            for name, cpu in self.cpus.items()
        }


def read_description(exporter: Exporter) -> Description:
    descriptors = {descriptor["name"]: descriptor for descriptor in exporter.dump("opcodes")}
    starts = zip(descriptors.items(), exporter.dump("text-starts 0"), strict=True)
    opcodes = {name: _opcode(descriptor, text) for (name, descriptor), text in starts}
    classes = exporter.dump("register-classes")
    features = exporter.dump("features")
    direct = {name: feature["implies"] for name, feature in features.items()}
    return Description(
        llvm_version=exporter.llvm.version,
        opcodes=opcodes,
        spellings={name: {opcode.mnemonic} - {""} for name, opcode in opcodes.items()},
        registers=_registers(exporter.dump("registers"), classes),
        register_classes={name: tuple(each["members"]) for name, each in classes.items()},
        cpus={
            name: Cpu(name, _closure(cpu["features"], direct), _closure(cpu["tuning"], direct))
            for name, cpu in exporter.dump("cpus").items()
        },
        features={
            name: Feature(name, _closure(direct[name], direct), False, feature["description"])
            for name, feature in features.items()
        },
        feature_bits={name: feature["bit"] for name, feature in features.items()},
        descriptors=descriptors,
    )


def mnemonic_of(text: str, prefixes: Container[str] = ()) -> str:
    """The first word of assembly text after any `prefixes`. Pseudos print as comments, and have none."""
    words = [word for word in text.lower().replace(";", " ").split() if word[0] != "{"]
    if len(words) > 1 and words[0] in prefixes:
        del words[0]
    return words[0] if words and words[0][0].isalpha() else ""


def _opcode(descriptor: dict[str, Any], text_start: str) -> Opcode:
    operands = []
    for index, (class_name, operand_type, tied_to, early_clobber) in enumerate(descriptor["operands"]):
        is_register = class_name or operand_type == REGISTER_TYPE
        operands.append(
            Operand(
                kind="register" if is_register else "pcrel" if operand_type == PCREL_TYPE else "immediate",
                register_class=class_name or None,
                is_def=index < descriptor["defs"],
                tied_to=tied_to if tied_to >= 0 else None,
                early_clobber=early_clobber,
            )
        )
    return Opcode(
        name=descriptor["name"],
        mnemonic="" if "pseudo" in descriptor["traits"] else mnemonic_of(text_start),
        operands=tuple(operands),
        implicit_reads=tuple(descriptor["implicit_reads"]),
        implicit_writes=tuple(descriptor["implicit_writes"]),
        traits=frozenset(descriptor["traits"]),
    )


def _registers(dumped: list[dict[str, Any]], classes: dict[str, Any]) -> dict[str, Register]:
    bits: dict[str, int] = {}
    for each in sorted(classes.values(), key=lambda each: each["bits"]):
        bits |= dict.fromkeys(each["members"], each["bits"])
    texts = {register["name"]: register["text"] for register in dumped}
    parts: dict[str, tuple[str, ...]] = {}
    roots: dict[str, str] = {}
    for register in sorted(dumped, key=lambda register: len(register["subregisters"])):
        name, inner = register["name"], register["subregisters"]
        # TableGen names a tuple after its members.
        parts[name] = tuple(name.split("_")) if set(name.split("_")) <= set(inner) else ()
        roots |= dict.fromkeys([name] if parts[name] else [name, *inner], name)
    return {
        name: Register(
            name=name,
            text=", ".join(texts[part] for part in parts[name]) or text,
            bits=bits.get(name, 0),
            root=roots[name],
            units=frozenset(register["units"]),
            parts=parts[name],
        )
        for (name, text), register in zip(texts.items(), dumped, strict=True)
    }


def _closure(names: Iterable[str], implies: Mapping[str, list[str]]) -> frozenset[str]:
    found: set[str] = set()
    pending = list(names)
    while pending:
        name = pending.pop()
        if name not in found:
            found.add(name)
            pending += implies[name]
    return frozenset(found)
