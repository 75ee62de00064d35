// Opcodes, registers, CPUs and features, each dumped as one line of JSON.
#include "exporter.h"

#include "llvm/MC/MCInstPrinter.h"
#include "llvm/Support/JSON.h"

using namespace llvm;

namespace exporter {
namespace {

std::unique_ptr<MCInstPrinter> makePrinter(const Machine &machine, unsigned syntax = 0) {
  return std::unique_ptr<MCInstPrinter>(machine.target->createMCInstPrinter(
      machine.triple, syntax, *machine.asmInfo, *machine.instructions, *machine.registers));
}

template <typename Range> json::Array registerNames(const Machine &machine, Range numbers) {
  json::Array names;
  for (unsigned number : numbers)
    names.push_back(machine.registers->getName(number));
  return names;
}

json::Array featureNames(const Machine &machine, const FeatureBitset &bits) {
  json::Array names;
  for (const SubtargetFeatureKV &feature : machine.subtarget->getAllProcessorFeatures())
    if (bits.test(feature.Value))
      names.push_back(feature.Key);
  return names;
}

// The name of the operand's class, or "" when it has none.
StringRef className(const Machine &machine, const MCOperandInfo &operand) {
#if LLVM_VERSION_MAJOR >= 22
  unsigned mode = machine.subtarget->getHwMode(MCSubtargetInfo::HwMode_RegInfo);
  int number = machine.instructions->getOpRegClassID(operand, mode);
#else
  if (operand.isLookupPtrRegClass())
    return "pointer"; // only the code generator knows which class that is
  int number = operand.RegClass;
#endif
  return number < 0 ? "" : machine.registers->getRegClassName(&machine.registers->getRegClass(number));
}

json::Array traits(const MCInstrDesc &desc) {
  const std::pair<const char *, bool> all[] = {
      {"pseudo", desc.isPseudo()},
      {"load", desc.mayLoad()},
      {"store", desc.mayStore()},
      {"branch", desc.isBranch()},
      {"conditional", desc.isConditionalBranch()},
      {"indirect", desc.isIndirectBranch()},
      {"call", desc.isCall()},
      {"return", desc.isReturn()},
      {"move", desc.isMoveReg()},
      {"side_effects", desc.hasUnmodeledSideEffects()},
      {"variadic", desc.isVariadic()},
  };
  json::Array names;
  for (auto [name, holds] : all)
    if (holds)
      names.push_back(name);
  return names;
}

Verb opcodes("opcodes", [](Machine &machine, Words, raw_ostream &out) {
  json::OStream stream(out);
  stream.arrayBegin();
  for (unsigned number = 0; number < machine.instructions->getNumOpcodes(); ++number) {
    const MCInstrDesc &desc = machine.instructions->get(number);
    json::Array operands;
    for (auto [index, operand] : enumerate(desc.operands()))
      operands.push_back(json::Array{className(machine, operand), operand.OperandType,
                                     desc.getOperandConstraint(index, MCOI::TIED_TO),
                                     desc.getOperandConstraint(index, MCOI::EARLY_CLOBBER) >= 0});
    stream.value(json::Object{
        {"name", machine.instructions->getName(number)},
        {"defs", desc.getNumDefs()},
        {"operands", std::move(operands)},
        {"implicit_reads", registerNames(machine, desc.implicit_uses())},
        {"implicit_writes", registerNames(machine, desc.implicit_defs())},
        {"traits", traits(desc)},
        {"target_flags", desc.TSFlags},
    });
  }
  stream.arrayEnd();
});

// text-starts SYNTAX -> each opcode's text up to its first operand, in the syntax of that number.
Verb textStarts("text-starts", [](Machine &machine, Words words, raw_ostream &out) {
  unsigned syntax;
  if (words.size() != 1 || words[0].getAsInteger(10, syntax))
    refuse("expected the number of a syntax");
  auto printer = makePrinter(machine, syntax);
  json::Array all;
  for (unsigned number = 0; number < machine.instructions->getNumOpcodes(); ++number) {
    MCInst instruction;
    instruction.setOpcode(number);
#if LLVM_VERSION_MAJOR >= 20
    const char *text = printer->getMnemonic(instruction).first;
#else
    const char *text = printer->getMnemonic(&instruction).first;
#endif
    all.push_back(text ? text : "");
  }
  out << json::Value(std::move(all));
});

Verb registers("registers", [](Machine &machine, Words, raw_ostream &out) {
  const MCRegisterInfo &info = *machine.registers;
  auto printer = makePrinter(machine);
  json::Array all;
  for (unsigned number = 1; number < info.getNumRegs(); ++number) {
    json::Array units;
    for (auto unit : info.regunits(number))
      units.push_back(static_cast<unsigned>(unit));
    std::string text;
    raw_string_ostream textStream(text);
    printer->printRegName(textStream, number);
    all.push_back(json::Object{
        {"name", info.getName(number)},
        {"text", text},
        {"units", std::move(units)},
        {"subregisters", registerNames(machine, info.subregs(number))},
    });
  }
  out << json::Value(std::move(all));
});

Verb classes("register-classes", [](Machine &machine, Words, raw_ostream &out) {
  json::Object all;
  for (const MCRegisterClass &members : machine.registers->regclasses())
    all[machine.registers->getRegClassName(&members)] =
        json::Object{{"bits", members.getSizeInBits()}, {"members", registerNames(machine, members)}};
  out << json::Value(std::move(all));
});

// Both list only what the TableGen source names, without what that implies in turn.
Verb cpus("cpus", [](Machine &machine, Words, raw_ostream &out) {
  json::Object all;
  for (const SubtargetSubTypeKV &cpu : machine.subtarget->getAllProcessorDescriptions())
    all[cpu.Key] = json::Object{{"features", featureNames(machine, cpu.Implies.getAsBitset())},
                                {"tuning", featureNames(machine, cpu.TuneImplies.getAsBitset())}};
  out << json::Value(std::move(all));
});

Verb features("features", [](Machine &machine, Words, raw_ostream &out) {
  json::Object all;
  for (const SubtargetFeatureKV &feature : machine.subtarget->getAllProcessorFeatures())
    all[feature.Key] = json::Object{{"description", feature.Desc},
                                    {"bit", feature.Value},
                                    {"implies", featureNames(machine, feature.Implies.getAsBitset())}};
  out << json::Value(std::move(all));
});

} // namespace
} // namespace exporter
