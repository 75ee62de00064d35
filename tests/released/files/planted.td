// Real x86 opcodes under a model with planted errors. A test appends the suggestions to this file.
include "llvm/Target/Target.td"

def X86InstrInfo : InstrInfo;
def X86 : Target { let InstructionSet = X86InstrInfo; }

let Namespace = "X86" in
foreach name = ["RAX", "RCX", "EFLAGS"] in def name : Register<!tolower(name)>;
def GR64 : RegisterClass<"X86", [i64], 64, (add RAX, RCX)>;
defm : RemapAllTargetPseudoPointerOperands<GR64>;
def i64mem : Operand<iPTR> { let MIOperandInfo = (ops GR64, i8imm, GR64, i32imm, GR64); }

foreach name = ["WriteALU", "WriteLogic", "WriteIMul", "WriteALULd"] in def name : SchedWrite;
def ReadAfterLd : SchedRead;

class Binary<DAGOperand source, list<SchedReadWrite> rw> : Instruction, Sched<rw> {
  let Namespace = "X86";
  let OutOperandList = (outs GR64:$dst);
  let InOperandList = (ins GR64:$src1, source:$src2);
  let Constraints = "$src1 = $dst";
  let Defs = [EFLAGS];
  let AsmString = NAME;
  let hasSideEffects = 0;
}
def ADD64rr : Binary<GR64, [WriteALU]>;
def SUB64rr : Binary<GR64, [WriteALU]>;
def XOR64rr : Binary<GR64, [WriteLogic]>;
def IMUL64rr : Binary<GR64, [WriteIMul]>;
def IMUL32rr : Binary<GR64, [WriteALU]>;  // planted: a multiply in the class of additions
let mayLoad = 1 in
def ADD64rm : Binary<i64mem, [WriteALULd, ReadAfterLd]>;

def PlantedModel : SchedMachineModel { let IssueWidth = 8; let MicroOpBufferSize = 128; let CompleteModel = 0; }
let SchedModel = PlantedModel in {
  foreach n = 0-3 in def PlP#n : ProcResource<1>;
  def PlLoad : ProcResource<2>;
  def PlP01 : ProcResGroup<[PlP0, PlP1]>;
  def PlALU : ProcResGroup<[PlP0, PlP1, PlP2, PlP3]>;

  def : WriteRes<WriteALU, [PlALU]>;
  // planted: latency, throughput, port and uop count
  def : WriteRes<WriteIMul, [PlP0]> { let Latency = 9; let ReleaseAtCycles = [4]; let NumMicroOps = 3; }
  // planted: the register input waits for the load
  def : WriteRes<WriteALULd, [PlLoad, PlALU]> { let Latency = 12; }
  def : ReadAdvance<ReadAfterLd, 0>;
  // planted: in one case of a variant
  def PlFree : SchedWriteRes<[]> { let Latency = 0; }
  def PlSlow : SchedWriteRes<[PlP01]> { let Latency = 2; }
  def PlLogic : SchedWriteVariant<[SchedVar<MCSchedPredicate<CheckSameRegOperand<1, 2>>, [PlFree]>,
                                   SchedVar<NoSchedPred, [PlSlow]>]>;
  def : SchedAlias<WriteLogic, PlLogic>;
}
def : ProcessorModel<"planted", PlantedModel, []>;
def PlantedCounters : ProcPfmCounters { let CycleCounter = PfmCounter<"cycles">; let UopsCounter = PfmCounter<"rc1">; }
def : PfmCountersBinding<"planted", PlantedCounters>;
