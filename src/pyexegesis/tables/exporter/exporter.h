// The exporter dumps LLVM's MC layer and answers probes. It decides nothing: that is left to Python.
//
// A request is one line, a verb and its words. Its answer is one line too, and starts with '!' if it failed.
// Each .cpp file adds its verbs by defining static Verb objects.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/MCTargetOptions.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/raw_ostream.h"

#include <memory>

namespace exporter {

using Words = llvm::ArrayRef<llvm::StringRef>;

struct Machine {
  llvm::Triple triple;
  const llvm::Target *target = nullptr;
  llvm::MCTargetOptions options;
  std::unique_ptr<llvm::MCRegisterInfo> registers;
  std::unique_ptr<llvm::MCInstrInfo> instructions;
  std::unique_ptr<llvm::MCAsmInfo> asmInfo;
  std::unique_ptr<llvm::MCSubtargetInfo> subtarget;
  std::unique_ptr<llvm::MCContext> context;
  llvm::StringMap<unsigned> opcodeNumbers, registerNumbers;

  std::unique_ptr<llvm::MCSubtargetInfo> makeSubtarget(llvm::StringRef cpu, llvm::StringRef features) const;
  // In the spelling of result files: the opcode, then register names, i_0x-5 or %noreg.
  llvm::MCInst parseInstruction(Words words) const;
};

// Abandons the current request, whose answer becomes "!reason". So do LLVM's errors and crashes.
[[noreturn]] void refuse(const llvm::Twine &reason);

struct Verb {
  // `words` follow the verb. Newlines written to `out` become spaces.
  using Handler = void (*)(Machine &machine, Words words, llvm::raw_ostream &out);
  Verb(const char *name, Handler handler);
};

} // namespace exporter
