// Scheduling models: their tables, and probes of what LLVM decides in compiled code.

// The size of a class depends on NDEBUG, so this must agree with the library. llvm-config's flags omit it.
#if LIBRARY_ASSERTIONS_OFF && !defined(NDEBUG)
#define NDEBUG
#endif

#include "exporter.h"

#include "llvm/ADT/APInt.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCInstrAnalysis.h"
#include "llvm/MC/MCInstrItineraries.h"
#include "llvm/Support/JSON.h"

#include <map>

using namespace llvm;

namespace exporter {
namespace {

// Release builds of LLVM keep no class names.
StringRef className(const MCSchedModel &model, unsigned number) {
#if defined(NDEBUG) && !defined(LLVM_ENABLE_DUMP)
  return "";
#elif LLVM_VERSION_MAJOR >= 21
  return model.getSchedClassName(number);
#else
  return model.getSchedClassDesc(number)->Name;
#endif
}

json::Array resources(const MCSchedModel &model) {
  json::Array all;
  for (unsigned number = 1; number < model.getNumProcResourceKinds(); ++number) {
    const MCProcResourceDesc &resource = *model.getProcResource(number);
    json::Array members;
    for (unsigned unit = 0; resource.SubUnitsIdxBegin && unit < resource.NumUnits; ++unit)
      members.push_back(resource.SubUnitsIdxBegin[unit]);
    all.push_back(json::Array{resource.Name, resource.NumUnits, std::move(members), resource.SuperIdx,
                              resource.BufferSize});
  }
  return all;
}

json::Value schedClass(const MCSubtargetInfo &subtarget, const MCSchedClassDesc &entry) {
  if (!entry.isValid())
    return "invalid";
  if (entry.isVariant())
    return "variant";
  json::Array writes, uses, advances;
  for (unsigned index = 0; index < entry.NumWriteLatencyEntries; ++index) {
    const MCWriteLatencyEntry &write = *subtarget.getWriteLatencyEntry(&entry, index);
    writes.push_back(json::Array{write.Cycles, write.WriteResourceID});
  }
  for (const auto &use :
       make_range(subtarget.getWriteProcResBegin(&entry), subtarget.getWriteProcResEnd(&entry)))
    uses.push_back(json::Array{use.ProcResourceIdx, use.ReleaseAtCycle, use.AcquireAtCycle});
  for (const MCReadAdvanceEntry &advance : subtarget.getReadAdvanceEntries(entry))
    advances.push_back(json::Array{advance.UseIdx, advance.WriteResourceID, advance.Cycles});
  return json::Array{unsigned(entry.NumMicroOps), std::move(writes),      std::move(uses),
                     std::move(advances),         bool(entry.BeginGroup), bool(entry.EndGroup),
                     bool(entry.RetireOOO)};
}

json::Array itineraries(const InstrItineraryData &data) {
  json::Array all;
  for (unsigned number = 0; !data.isEmpty() && !data.isEndMarker(number); ++number) {
    const InstrItinerary &entry = data.Itineraries[number];
    json::Array stages, cycles, bypasses;
    for (const InstrStage &stage : make_range(data.beginStage(number), data.endStage(number)))
      stages.push_back(json::Array{stage.Cycles_, stage.Units_, stage.NextCycles_, int(stage.Kind_)});
    for (unsigned index = entry.FirstOperandCycle; index < entry.LastOperandCycle; ++index) {
      cycles.push_back(data.OperandCycles[index]);
      bypasses.push_back(data.Forwardings[index]);
    }
    all.push_back(json::Array{entry.NumMicroOps, std::move(stages), std::move(cycles), std::move(bypasses)});
  }
  return all;
}

json::Value extraInfo(const Machine &machine, const MCSchedModel &model) {
  if (!model.hasExtraProcessorInfo())
    return nullptr;
  const MCExtraProcessorInfo &info = model.getExtraProcessorInfo();
  json::Array files;
  for (unsigned number = 1; number < info.NumRegisterFiles; ++number) {
    const MCRegisterFileDesc &file = info.RegisterFiles[number];
    json::Array costs;
    for (unsigned index = 0; index < file.NumRegisterCostEntries; ++index) {
      const MCRegisterCostEntry &cost = info.RegisterCostTable[file.RegisterCostEntryIdx + index];
      const MCRegisterClass &members = machine.registers->getRegClass(cost.RegisterClassID);
      costs.push_back(
          json::Array{machine.registers->getRegClassName(&members), cost.Cost, cost.AllowMoveElimination});
    }
    files.push_back(json::Array{file.Name, file.NumPhysRegs, std::move(costs),
                                file.MaxMovesEliminatedPerCycle, file.AllowZeroMoveEliminationOnly});
  }
  return json::Object{{"register_files", std::move(files)},
                      {"retire_unit", json::Array{info.ReorderBufferSize, info.MaxRetirePerCycle}},
                      {"load_queue", info.LoadQueueID},
                      {"store_queue", info.StoreQueueID}};
}

// Which model each CPU has, and which class each opcode.
Verb overview("sched-overview", [](Machine &machine, Words, raw_ostream &out) {
  json::Object models;
  for (const SubtargetSubTypeKV &cpu : machine.subtarget->getAllProcessorDescriptions())
    models[cpu.Key] = cpu.SchedModel->ProcID;
  json::Array classes;
  for (unsigned opcode = 0; opcode < machine.instructions->getNumOpcodes(); ++opcode)
    classes.push_back(machine.instructions->get(opcode).getSchedClass());
  out << json::Value(json::Object{{"target", machine.target->getBackendName()},
                                  {"models", std::move(models)},
                                  {"classes", std::move(classes)},
                                  {"model_size", sizeof(MCSchedModel)},
                                  {"id_offset", offsetof(MCSchedModel, ProcID)}});
});

// sched-model CPU
Verb model("sched-model", [](Machine &machine, Words words, raw_ostream &out) {
  auto subtarget = machine.makeSubtarget(words[0], "");
  const MCSchedModel &model = subtarget->getSchedModel();
  json::Array classes, names;
  for (unsigned number = 0; model.hasInstrSchedModel() && number < model.NumSchedClasses; ++number) {
    classes.push_back(schedClass(*subtarget, *model.getSchedClassDesc(number)));
    names.push_back(className(model, number));
  }
  json::Object scalars{{"issue_width", model.IssueWidth},
                       {"uop_buffer_size", int(model.MicroOpBufferSize)},
                       {"loop_buffer_size", int(model.LoopMicroOpBufferSize)},
                       {"load_latency", model.LoadLatency},
                       {"high_latency", model.HighLatency},
                       {"mispredict_penalty", model.MispredictPenalty},
                       {"post_ra_scheduler", model.PostRAScheduler},
                       {"complete", model.CompleteModel},
                       {"enable_intervals", model.EnableIntervals}};
  out << json::Value(json::Object{{"scalars", std::move(scalars)},
                                  {"resources", resources(model)},
                                  {"classes", std::move(classes)},
                                  {"names", std::move(names)},
                                  {"itineraries", itineraries(subtarget->getInstrItineraryForCPU(words[0]))},
                                  {"extra", extraInfo(machine, model)}});
});

std::vector<std::unique_ptr<MCSubtargetInfo>> selected;
std::unique_ptr<MCInstrAnalysis> analysis;
unsigned instructionFlags;
std::vector<std::vector<MCOperand>> valueLists;
// For each selected CPU: the class, the zero idiom's mask, the dependency breaker's (-1 for none), is a move.
using Outcome = std::vector<int64_t>;
std::map<Outcome, unsigned> outcomeNumbers;

// sched-select classes|idioms FLAGS CPU...: what later probes ask about, their MCInst flags, and whom they
// ask.
Verb selectCpus("sched-select", [](Machine &machine, Words words, raw_ostream &) {
  analysis.reset(words[0] == "idioms" ? machine.target->createMCInstrAnalysis(machine.instructions.get())
                                      : nullptr);
  instructionFlags = std::stoi(words[1].str());
  selected.clear();
  outcomeNumbers.clear();
  for (StringRef cpu : words.drop_front(2))
    selected.push_back(machine.makeSubtarget(cpu, ""));
});

unsigned resolve(const Machine &machine, const MCSubtargetInfo &subtarget, const MCInst &instruction) {
  const MCSchedModel &model = subtarget.getSchedModel();
  unsigned number = machine.instructions->get(instruction.getOpcode()).getSchedClass();
  while (number && model.hasInstrSchedModel() && model.getSchedClassDesc(number)->isVariant())
    number =
        subtarget.resolveVariantSchedClass(number, &instruction, machine.instructions.get(), model.ProcID);
  return number;
}

void findOutcome(const Machine &machine, const MCInst &instruction, Outcome &outcome) {
  outcome.clear();
  for (const auto &subtarget : selected) {
    unsigned id = subtarget->getSchedModel().ProcID;
    APInt zero, broken;
    outcome.push_back(resolve(machine, *subtarget, instruction));
    outcome.push_back(analysis && analysis->isZeroIdiom(instruction, zero, id) ? zero.getZExtValue() : -1);
    outcome.push_back(
        analysis && analysis->isDependencyBreaking(instruction, broken, id) ? broken.getZExtValue() : -1);
    outcome.push_back(analysis && analysis->isOptimizableRegisterMove(instruction, id));
  }
}

unsigned numberOf(const Outcome &outcome) {
  return outcomeNumbers.try_emplace(outcome, outcomeNumbers.size()).first->second;
}

// Predicates may read past the last operand of an opcode that they were not written for: keep that defined.
void parsePadded(const Machine &machine, Words words, MCInst &instruction) {
  MCInst parsed = machine.parseInstruction(words);
  instruction.setOpcode(parsed.getOpcode());
  instruction.setFlags(instructionFlags);
  for (unsigned count = 0; count < 32; ++count)
    instruction.addOperand(MCOperand::createImm(0));
  instruction.clear();
  for (const MCOperand &operand : parsed)
    instruction.addOperand(operand);
}

// sched-probe INSTRUCTION: the number of its outcome.
Verb probe("sched-probe", [](Machine &machine, Words words, raw_ostream &out) {
  MCInst instruction;
  parsePadded(machine, words, instruction);
  Outcome outcome;
  findOutcome(machine, instruction, outcome);
  out << numberOf(outcome);
});

// sched-values INSTRUCTION: keeps its operands as a list of values, and answers with the list's number.
Verb values("sched-values", [](Machine &machine, Words words, raw_ostream &out) {
  MCInst holder = machine.parseInstruction(words);
  valueLists.emplace_back(holder.begin(), holder.end());
  out << valueLists.size() - 1;
});

// sched-sweep LIST OPERAND,OPERAND... INSTRUCTION: gives those operands each value of the list in turn.
// Answers with the position and outcome at which each run of equal outcomes starts.
Verb sweep("sched-sweep", [](Machine &machine, Words words, raw_ostream &out) {
  MCInst instruction;
  parsePadded(machine, words.drop_front(2), instruction);
  SmallVector<MCOperand *> swept;
  for (StringRef index : split(words[1], ','))
    swept.push_back(&instruction.getOperand(std::stoi(index.str())));
  Outcome outcome, previous;
  for (auto [position, value] : enumerate(valueLists.at(std::stoi(words[0].str())))) {
    for (MCOperand *operand : swept)
      *operand = value;
    findOutcome(machine, instruction, outcome);
    if (outcome != previous)
      out << position << ' ' << numberOf(outcome) << ' ';
    std::swap(outcome, previous);
  }
});

// sched-outcomes: the outcomes so far, by number.
Verb outcomes("sched-outcomes", [](Machine &, Words, raw_ostream &out) {
  json::Array all;
  while (all.size() < outcomeNumbers.size())
    all.push_back(nullptr);
  for (const auto &[outcome, number] : outcomeNumbers)
    all[number] = json::Array(outcome);
  out << json::Value(std::move(all));
});

// sched-costs INSTRUCTION: uops, latency and reciprocal throughput by LLVM's own arithmetic, for checks.
Verb costs("sched-costs", [](Machine &machine, Words words, raw_ostream &out) {
  MCInst instruction;
  parsePadded(machine, words, instruction);
  const MCSubtargetInfo &subtarget = *selected.at(0);
  const MCSchedClassDesc &entry =
      *subtarget.getSchedModel().getSchedClassDesc(resolve(machine, subtarget, instruction));
  if (!entry.isValid())
    refuse("invalid class");
  out << json::Value(json::Array{unsigned(entry.NumMicroOps),
                                 MCSchedModel::computeInstrLatency(subtarget, entry),
                                 MCSchedModel::getReciprocalThroughput(subtarget, entry)});
});

} // namespace
} // namespace exporter
