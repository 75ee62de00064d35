// Preloaded into an installed llvm-mca, this gives one target the scheduling tables of another source tree.
//
// llvm-mca asks the target registry for all that it needs. The library registers its own constructors, and
// three are then replaced: those of the instructions, which name their classes; of the subtarget, which has
// the models; and of the analysis, which knows the idioms. The parser and the printer stay the library's.
//
// TARGET is LLVM's name for the target. The .inc files are generated beside this one.

// The size of a scheduling class depends on NDEBUG, so this must agree with the library.
#if LIBRARY_ASSERTIONS_OFF && !defined(NDEBUG)
#define NDEBUG
#endif

#include "llvm/ADT/APInt.h"
#include "llvm/MC/MCInstrAnalysis.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/raw_ostream.h"

#include <dlfcn.h>

#define JOIN_(a, b, c) a##b##c
#define JOIN(a, b, c) JOIN_(a, b, c)
#define OWN(name) JOIN(, TARGET, name)
#define TEXT_(name) #name
#define TEXT(name) TEXT_(name)

using namespace llvm;

#define GET_REGINFO_ENUM
#include "registers.inc"
#define GET_REGINFO_MC_DESC
#include "registers.inc"
#define GET_INSTRINFO_ENUM
#include "instructions.inc"
#define GET_SUBTARGETINFO_ENUM
#include "subtarget.inc"
#include "names.inc"
#define GET_INSTRINFO_MC_HELPER_DECLS
#include "instructions.inc"
#define GET_INSTRINFO_MC_HELPERS
#include "instructions.inc"
#define GET_INSTRINFO_MC_DESC
#include "instructions.inc"
#define GET_SUBTARGETINFO_MC_DESC
#include "subtarget.inc"

namespace llvm {
namespace OWN(_MC) {

// The generated predicates are members of a class of this name. A target with no idioms has none.
class OWN(MCInstrAnalysis) : public MCInstrAnalysis {
public:
  std::unique_ptr<MCInstrAnalysis> installed;

  using MCInstrAnalysis::MCInstrAnalysis;

  bool clearsSuperRegisters(const MCRegisterInfo &registers, const MCInst &instruction,
                            APInt &writes) const override {
    return installed->clearsSuperRegisters(registers, instruction, writes);
  }

#define GET_STIPREDICATE_DECLS_FOR_MC_ANALYSIS
#include "subtarget.inc"
};

#define GET_STIPREDICATE_DEFS_FOR_MC_ANALYSIS
#include "subtarget.inc"

} // namespace
} // namespace llvm

namespace {

Target library; // as the library registered it

// A new feature renumbers the others, and the parser goes by the library's numbers.
FeatureBitArray renumbered(const FeatureBitset &bits, ArrayRef<SubtargetFeatureKV> features) {
  std::array<uint64_t, MAX_SUBTARGET_WORDS> words{};
  for (const SubtargetFeatureKV &own : OWN(FeatureKV)) {
    const SubtargetFeatureKV *same = lower_bound(features, StringRef(own.Key));
    if (bits.test(own.Value) && same != features.end() && StringRef(same->Key) == own.Key)
      words[same->Value / 64] |= uint64_t(1) << same->Value % 64;
  }
  return words;
}

ArrayRef<SubtargetSubTypeKV> processors(ArrayRef<SubtargetFeatureKV> features) {
  static std::vector<SubtargetSubTypeKV> all;
  if (all.empty())
    for (const SubtargetSubTypeKV &cpu : OWN(SubTypeKV))
      all.push_back({cpu.Key, renumbered(cpu.Implies, features), renumbered(cpu.TuneImplies, features),
                     cpu.SchedModel});
  return all;
}

class Subtarget : public MCSubtargetInfo {
  std::unique_ptr<MCSubtargetInfo> installed, generated;

public:
  Subtarget(std::unique_ptr<MCSubtargetInfo> like, StringRef cpu)
      : MCSubtargetInfo(like->getTargetTriple(), cpu, cpu, like->getFeatureString(), OWN(Names),
                        like->getAllProcessorFeatures(), processors(like->getAllProcessorFeatures()),
                        OWN(WriteProcResTable), OWN(WriteLatencyTable), OWN(ReadAdvanceTable), nullptr,
                        nullptr, nullptr),
        installed(std::move(like)),
        generated(JOIN(create, TARGET, MCSubtargetInfoImpl)(getTargetTriple(), cpu, cpu, getFeatureString())) {
  }

  unsigned resolveVariantSchedClass(unsigned number, const MCInst *instruction, const MCInstrInfo *info,
                                    unsigned cpu) const override {
    return generated->resolveVariantSchedClass(number, instruction, info, cpu);
  }

  // Only the generated class knows the aliases of CPUs.
  bool isCPUStringValid(StringRef cpu) const override { return generated->isCPUStringValid(cpu); }

  unsigned getHwModeSet() const override { return installed->getHwModeSet(); }

  unsigned getHwMode(HwModeType type) const override { return installed->getHwMode(type); }
};

bool isOwnCpu(StringRef name) {
  return any_of(OWN(SubTypeKV), [&](const SubtargetSubTypeKV &cpu) { return name == cpu.Key; });
}

// The library adds the triple's features, and resolves an alias or an empty name.
MCSubtargetInfo *createSubtarget(const Triple &triple, StringRef cpu, StringRef features) {
  std::unique_ptr<MCSubtargetInfo> like(
      library.createMCSubtargetInfo(triple, isOwnCpu(cpu) ? "generic" : cpu, features));
  std::string name(isOwnCpu(cpu) ? cpu : like->getCPU());
  if (!isOwnCpu(name) && !like->isCPUStringValid(name))
    return like.release(); // the library has said so, and llvm-mca stops
  return new Subtarget(std::move(like), name);
}

MCInstrInfo *createInstructions() {
  auto *info = new MCInstrInfo;
  JOIN(Init, TARGET, MCInstrInfo)(info);
  return info;
}

MCInstrAnalysis *createAnalysis(const MCInstrInfo *info) {
  auto *analysis = new OWN(_MC)::OWN(MCInstrAnalysis)(info);
  analysis->installed.reset(library.createMCInstrAnalysis(info));
  return analysis;
}

template <typename Ours, typename Theirs>
void compareNames(StringRef kind, unsigned count, unsigned installed, Ours ours, Theirs theirs) {
  for (unsigned number = 0; number < std::max(count, installed); ++number) {
    StringRef own = number < count ? ours(number) : "nothing";
    StringRef other = number < installed ? theirs(number) : "nothing";
    if (own != other) {
      outs() << kind << ' ' << number << " is " << own << " in the source and " << other << " there\n";
      return;
    }
  }
}

// The parser's numbers for opcodes and registers must be those of these tables.
void reportDifferences(const char *triple) {
  std::unique_ptr<MCInstrInfo> ours(createInstructions()), theirs(library.createMCInstrInfo());
  compareNames(
      "opcode", ours->getNumOpcodes(), theirs->getNumOpcodes(), [&](unsigned n) { return ours->getName(n); },
      [&](unsigned n) { return theirs->getName(n); });
  MCRegisterInfo own;
  JOIN(Init, TARGET, MCRegisterInfo)(&own, 0);
  std::unique_ptr<MCRegisterInfo> other(library.createMCRegInfo(Triple(triple)));
  compareNames(
      "register", own.getNumRegs(), other->getNumRegs(), [&](unsigned n) { return own.getName(n); },
      [&](unsigned n) { return other->getName(n); });
  compareNames(
      "register class", own.getNumRegClasses(), other->getNumRegClasses(),
      [&](unsigned n) { return own.getRegClassName(&own.getRegClass(n)); },
      [&](unsigned n) { return other->getRegClassName(&other->getRegClass(n)); });
}

} // namespace

extern "C" __attribute__((visibility("default"))) void JOIN(LLVMInitialize, TARGET, TargetMC)() {
  reinterpret_cast<void (*)()>(dlsym(RTLD_NEXT, __func__))();
  // A target's variants, such as its 32-bit one, have the same constructors.
  for (const Target &each : TargetRegistry::targets())
    if (StringRef(each.getBackendName()) == TEXT(TARGET)) {
      library = each;
      Target &target = const_cast<Target &>(each);
      TargetRegistry::RegisterMCInstrInfo(target, createInstructions);
      TargetRegistry::RegisterMCSubtargetInfo(target, createSubtarget);
      TargetRegistry::RegisterMCInstrAnalysis(target, createAnalysis);
    }
  if (const char *triple = getenv("PYEXEGESIS_MCA_CHECK")) {
    outs() << "preloaded\n";
    reportDifferences(triple);
    exit(0);
  }
}
