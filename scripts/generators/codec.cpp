// Probes of LLVM's emitter, disassembler and printer.
#include "exporter.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCCodeEmitter.h"
#include "llvm/MC/MCDisassembler/MCDisassembler.h"
#include "llvm/MC/MCFixup.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/Support/JSON.h"

using namespace llvm;

namespace exporter {
namespace {

// AArch64 decodes and names only what its subtarget has. On x86 only the mode counts.
const MCSubtargetInfo &everyFeature(const Machine &machine) {
  static auto subtarget = machine.makeSubtarget("", machine.triple.isAArch64() ? "+all" : "");
  return *subtarget;
}

// LLVM would read past the end of a short instruction.
MCInst parseWhole(const Machine &machine, Words words) {
  MCInst instruction = machine.parseInstruction(words);
  if (instruction.getNumOperands() < machine.instructions->get(instruction.getOpcode()).getNumOperands())
    refuse("too few operands");
  return instruction;
}

// The x86 emitter leaves a branch displacement, which ends its instruction, to the object writer.
void fillDisplacement(const Machine &machine, const MCInst &instruction, MutableArrayRef<char> field) {
  for (auto [index, operand] : enumerate(machine.instructions->get(instruction.getOpcode()).operands())) {
    if (operand.OperandType != MCOI::OPERAND_PCREL)
      continue;
    int64_t displacement = instruction.getOperand(index).getImm();
    for (char &byte : field) {
      byte = displacement;
      displacement >>= 8;
    }
    return;
  }
  refuse("needs a relocation");
}

// encode INSTRUCTION -> its bytes in hexadecimal. LLVM's answer for a pseudo is undefined.
Verb encode("encode", [](Machine &machine, Words words, raw_ostream &out) {
  static MCCodeEmitter *emitter = machine.target->createMCCodeEmitter(*machine.instructions, *machine.context);
  MCInst instruction = parseWhole(machine, words);
  SmallString<32> bytes;
  SmallVector<MCFixup, 2> fixups;
  emitter->encodeInstruction(instruction, bytes, fixups, everyFeature(machine));
  if (!fixups.empty())
    fillDisplacement(machine, instruction, MutableArrayRef<char>(bytes).drop_front(fixups[0].getOffset()));
  out << toHex(bytes, /*LowerCase=*/true);
});

// The inverse of parseInstruction.
void spell(const Machine &machine, const MCInst &instruction, raw_ostream &out) {
  out << machine.instructions->getName(instruction.getOpcode());
  for (const MCOperand &operand : instruction) {
    if (operand.isReg()) {
      out << ' ' << (operand.getReg() ? machine.registers->getName(operand.getReg()) : "%noreg");
    } else if (operand.isImm()) {
      uint64_t bits = operand.getImm();
      bool negative = operand.getImm() < 0;
      (out << (negative ? " i_0x-" : " i_0x")).write_hex(negative ? -bits : bits);
    } else {
      refuse("an operand is neither a register nor an immediate");
    }
  }
}

// disassemble HEX -> SIZE INSTRUCTION. Operands that make the result unpredictable are accepted.
Verb disassemble("disassemble", [](Machine &machine, Words words, raw_ostream &out) {
  static MCDisassembler *decoder = machine.target->createMCDisassembler(everyFeature(machine), *machine.context);
  std::string bytes;
  if (words.size() != 1 || !tryGetFromHex(words[0], bytes))
    refuse("expected bytes in hexadecimal");
  MCInst instruction;
  uint64_t size = 0;
  if (decoder->getInstruction(instruction, size, arrayRefFromStringRef(bytes), 0, nulls()) == MCDisassembler::Fail)
    refuse("invalid encoding");
  out << size << ' ';
  spell(machine, instruction, out);
});

// AArch64's printer prefers aliases, which leave operands out, and only some of them can be turned off.
// Its header is not installed, so this declares the one virtual function that prints without any.
struct AArch64Printer : MCInstPrinter {
  virtual void printInstruction(const MCInst *, uint64_t address, const MCSubtargetInfo &, raw_ostream &) = 0;
};

MCInstPrinter *makePrinter(const Machine &machine) {
  return machine.target->createMCInstPrinter(machine.triple, 0, *machine.asmInfo, *machine.instructions,
                                             *machine.registers);
}

// print INSTRUCTION -> its assembly text.
Verb print("print", [](Machine &machine, Words words, raw_ostream &out) {
  static MCInstPrinter *printer = makePrinter(machine);
  MCInst instruction = parseWhole(machine, words);
  if (machine.triple.isAArch64())
    static_cast<AArch64Printer *>(printer)->printInstruction(&instruction, 0, everyFeature(machine), out);
  else
    printer->printInst(&instruction, 0, "", everyFeature(machine), out);
});

// print-alias INSTRUCTION -> its text as a disassembly shows it, such as cmp for a subs whose result is dropped.
Verb printAlias("print-alias", [](Machine &machine, Words words, raw_ostream &out) {
  static MCInstPrinter *printer = makePrinter(machine);
  MCInst instruction = machine.parseInstruction(words);
  printer->printInst(&instruction, 0, "", everyFeature(machine), out);
});

// register-numbers -> a JSON object with the number that encodes each register.
Verb numbers("register-numbers", [](Machine &machine, Words, raw_ostream &out) {
  json::Object all;
  for (unsigned number = 1; number < machine.registers->getNumRegs(); ++number)
    all[machine.registers->getName(number)] = machine.registers->getEncodingValue(number);
  out << json::Value(std::move(all));
});

} // namespace
} // namespace exporter
