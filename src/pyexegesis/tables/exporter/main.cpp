// Usage: exporter TRIPLE. Reads requests until its input ends; an empty line flushes the answers.
#include "exporter.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"

#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <iostream>

using namespace llvm;

namespace exporter {
namespace {

sigjmp_buf requestStart;
std::string refusal;

StringMap<Verb::Handler> &verbs() {
  static StringMap<Verb::Handler> handlers;
  return handlers;
}

unsigned numberOf(const StringMap<unsigned> &numbers, StringRef name) {
  auto found = numbers.find(name);
  if (found == numbers.end())
    refuse("unknown name " + name);
  return found->second;
}

void load(Machine &machine) {
  InitializeAllTargetInfos();
  InitializeAllTargetMCs();
  InitializeAllDisassemblers();
  std::string error;
  machine.target = TargetRegistry::lookupTarget("", machine.triple, error);
  if (!machine.target) {
    errs() << error << '\n';
    exit(1);
  }
#if LLVM_VERSION_MAJOR >= 22
  const Triple &triple = machine.triple;
#else
  const std::string &triple = machine.triple.str();
#endif
  machine.registers.reset(machine.target->createMCRegInfo(triple));
  machine.instructions.reset(machine.target->createMCInstrInfo());
  machine.asmInfo.reset(machine.target->createMCAsmInfo(*machine.registers, triple, machine.options));
  machine.subtarget = machine.makeSubtarget("", "");
  machine.context = std::make_unique<MCContext>(machine.triple, machine.asmInfo.get(),
                                                machine.registers.get(), machine.subtarget.get());
  for (unsigned opcode = 0; opcode < machine.instructions->getNumOpcodes(); ++opcode)
    machine.opcodeNumbers[machine.instructions->getName(opcode)] = opcode;
  for (unsigned number = 1; number < machine.registers->getNumRegs(); ++number)
    machine.registerNumbers[machine.registers->getName(number)] = number;
  machine.registerNumbers["%noreg"] = 0;
}

// Probes give LLVM operands that it never expects, and it may crash on them.
void refuseOnFailure(Machine &machine) {
  struct sigaction action = {};
  action.sa_handler = [](int) { refuse("LLVM crashed"); };
  action.sa_flags = SA_NODEFER;
  for (int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP})
    sigaction(number, &action, nullptr);
  install_fatal_error_handler([](void *, const char *reason, bool) { refuse(reason); });
  machine.context->setDiagnosticHandler(
      [](const SMDiagnostic &diagnostic, bool, const SourceMgr &, std::vector<const MDNode *> &) {
        if (diagnostic.getKind() == SourceMgr::DK_Error)
          refuse(diagnostic.getMessage());
      });
}

void answer(Machine &machine, StringRef request, SmallVectorImpl<char> &text) {
  raw_svector_ostream out(text);
  if (sigsetjmp(requestStart, 0)) {
    text.clear();
    out << '!' << refusal;
    return;
  }
  SmallVector<StringRef, 16> words;
  request.split(words, ' ', -1, false);
  Verb::Handler handler = words.empty() ? nullptr : verbs().lookup(words.front());
  if (!handler)
    refuse("unknown verb");
  handler(machine, Words(words).drop_front(), out);
}

} // namespace

Verb::Verb(const char *name, Handler handler) { verbs()[name] = handler; }

void refuse(const Twine &reason) {
  refusal = reason.str();
  siglongjmp(requestStart, 1);
}

std::unique_ptr<MCSubtargetInfo> Machine::makeSubtarget(StringRef cpu, StringRef features) const {
#if LLVM_VERSION_MAJOR >= 22
  return std::unique_ptr<MCSubtargetInfo>(target->createMCSubtargetInfo(triple, cpu, features));
#else
  return std::unique_ptr<MCSubtargetInfo>(target->createMCSubtargetInfo(triple.str(), cpu, features));
#endif
}

MCInst Machine::parseInstruction(Words words) const {
  if (words.empty())
    refuse("no opcode");
  MCInst instruction;
  instruction.setOpcode(numberOf(opcodeNumbers, words.front()));
  for (StringRef word : words.drop_front()) {
    if (!word.consume_front("i_0x")) {
      instruction.addOperand(MCOperand::createReg(numberOf(registerNumbers, word)));
      continue;
    }
    bool negative = word.consume_front("-");
    uint64_t magnitude;
    if (word.getAsInteger(16, magnitude))
      refuse("bad immediate " + word);
    instruction.addOperand(MCOperand::createImm(negative ? -magnitude : magnitude));
  }
  return instruction;
}

} // namespace exporter

int main(int argc, char **argv) {
  if (argc != 2) {
    errs() << "usage: exporter TRIPLE\n";
    return 1;
  }
  static exporter::Machine machine;
  machine.triple = Triple(argv[1]);
  exporter::load(machine);
  exporter::refuseOnFailure(machine);
  std::ios::sync_with_stdio(false);
  SmallString<256> text;
  for (std::string request; std::getline(std::cin, request); text.clear()) {
    if (request.empty()) {
      outs().flush();
      continue;
    }
    exporter::answer(machine, request, text);
    std::replace(text.begin(), text.end(), '\n', ' ');
    outs() << text << '\n';
  }
}
