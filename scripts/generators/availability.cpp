// Whether LLVM's assembler accepts an opcode with a set of features. Only llvm-exegesis's archives hold that code.
#include "exporter.h"

#include "llvm/Support/CommandLine.h"

using namespace llvm;

namespace llvm::AArch64_MC {
bool isOpcodeAvailable(unsigned opcode, const FeatureBitset &features);
}
namespace llvm::X86_MC {
bool isOpcodeAvailable(unsigned opcode, const FeatureBitset &features);
}

// The archives register an option in this category. Defining it here keeps the rest of llvm-exegesis out.
namespace llvm::exegesis {
__attribute__((init_priority(101))) cl::OptionCategory BenchmarkOptions("unused");
}

namespace exporter {
namespace {

// available BITS [OPCODE...]: BITS has a 0 or 1 for each feature, and the answer one for each opcode (or for all).
Verb available("available", [](Machine &machine, Words words, raw_ostream &out) {
  if (words.empty() || words[0].size() > MAX_SUBTARGET_FEATURES)
    refuse("bad features");
  FeatureBitset features;
  for (auto [bit, digit] : enumerate(words[0]))
    if (digit == '1')
      features.set(bit);
  auto isAvailable = machine.triple.isX86() ? X86_MC::isOpcodeAvailable : AArch64_MC::isOpcodeAvailable;
  for (StringRef name : words.drop_front())
    out << isAvailable(machine.parseInstruction(name).getOpcode(), features);
  for (unsigned opcode = 0; words.size() == 1 && opcode < machine.instructions->getNumOpcodes(); ++opcode)
    out << isAvailable(opcode, features);
});

} // namespace
} // namespace exporter
