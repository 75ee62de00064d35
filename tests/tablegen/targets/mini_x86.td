// A few real x86 opcodes. The CPU `mini` has the latencies of any recent core; `mini-slow` has a wrong one for IMUL.
include "llvm/Target/Target.td"

def X86InstrInfo : InstrInfo;
def X86 : Target { let InstructionSet = X86InstrInfo; }

let Namespace = "X86" in
foreach name = ["RAX", "RCX", "RDX", "RBX", "RSI", "RDI", "EAX", "ECX", "EDX", "EBX", "ESI", "EDI", "EFLAGS", "FS"] in
  def name : Register<!tolower(name)>;
def GR64 : RegisterClass<"X86", [i64], 64, (add RAX, RCX, RDX, RBX, RSI, RDI)>;
def GR32 : RegisterClass<"X86", [i32], 32, (add EAX, ECX, EDX, EBX, ESI, EDI)>;
def SEGMENT_REG : RegisterClass<"X86", [i16], 16, (add FS)>;
defm : RemapAllTargetPseudoPointerOperands<GR64>;

class X86MemOperand : Operand<iPTR> { let MIOperandInfo = (ops GR64, i8imm, GR64, i32imm, SEGMENT_REG); }
def i64mem : X86MemOperand;

def Feature64 : SubtargetFeature<"64bit", "Has64", "true", "">;
def FeatureCMOV : SubtargetFeature<"cmov", "HasCMOV", "true", "">;

def WriteALU : SchedWrite;
def WriteIMul : SchedWrite;
def WriteLoad : SchedWrite;
def WriteALULd : WriteSequence<[WriteLoad, WriteALU]>;
def ReadAfterLd : SchedRead;

class I<dag outputs, dag inputs, string text, list<SchedReadWrite> rw> : Instruction, Sched<rw> {
  let Namespace = "X86";
  let OutOperandList = outputs;
  let InOperandList = inputs;
  let AsmString = text;
  let hasSideEffects = 0;
}
let Constraints = "$src1 = $dst" in {
  let Defs = [EFLAGS] in {
    def ADD64rr : I<(outs GR64:$dst), (ins GR64:$src1, GR64:$src2), "add{q}\t{$src2, $dst|$dst, $src2}", [WriteALU]>;
    def XOR32rr : I<(outs GR32:$dst), (ins GR32:$src1, GR32:$src2), "xor{l}\t{$src2, $dst|$dst, $src2}", [WriteALU]>;
    def IMUL64rr : I<(outs GR64:$dst), (ins GR64:$src1, GR64:$src2), "imul{q}\t{$src2, $dst|$dst, $src2}", [WriteIMul]>;
    let mayLoad = 1 in
    def ADD64rm : I<(outs GR64:$dst), (ins GR64:$src1, i64mem:$src2), "add{q}\t{$src2, $dst|$dst, $src2}",
                    [WriteALULd, ReadAfterLd]>;
  }
  let Uses = [EFLAGS] in
  def CMOV64rr : I<(outs GR64:$dst), (ins GR64:$src1, GR64:$src2, i8imm:$cond), "cmov${cond}{q}\t$src2, $dst", [WriteALU]>;
}
def LEA64r : I<(outs GR64:$dst), (ins i64mem:$src), "lea{q}\t{$src, $dst|$dst, $src}", [WriteALU]>;
// No real CPU has this one.
def FUTURE64rr : I<(outs GR64:$dst), (ins GR64:$src), "future{q}\t{$src, $dst|$dst, $src}", [WriteIMul]>;

def SameSources : CheckSameRegOperand<1, 2>;
def ReadsTwoFlags : CheckAny<[CheckImmOperand_s<3, "X86::COND_A">, CheckImmOperand_s<3, "X86::COND_BE">]>;
def HasThreeParts : TIIPredicate<"hasThreeParts", MCOpcodeSwitchStatement<
  [MCOpcodeSwitchCase<[LEA64r], MCReturnStatement<CheckAll<[
    CheckValidRegOperand<1>,
    CheckValidRegOperand<3>,
    CheckAny<[CheckNot<CheckZeroOperand<4>>, CheckNonPortable<"MI.getOperand(4).isGlobal()">]>]>>>],
  MCReturnStatement<FalsePred>>>;

class Core : SchedMachineModel { let IssueWidth = 4; let MicroOpBufferSize = 128; let LoadLatency = 4; }
def MiniModel : Core;
def SlowModel : Core;

let SchedModel = MiniModel in {
  foreach n = 0-3 in def MiniP#n : ProcResource<1>;
  def MiniLoad : ProcResource<2>;
  def MiniALU : ProcResGroup<[MiniP0, MiniP1, MiniP2, MiniP3]>;
  def : WriteRes<WriteALU, [MiniALU]>;
  def : WriteRes<WriteIMul, [MiniP1]> { let Latency = 3; }
  def : WriteRes<WriteLoad, [MiniLoad]> { let Latency = 4; }
  def : ReadAdvance<ReadAfterLd, 4>;

  def MiniFree : SchedWriteRes<[]> { let Latency = 0; }
  def MiniTwoUops : SchedWriteRes<[MiniALU]> { let Latency = 2; let NumMicroOps = 2; let ReleaseAtCycles = [2]; }
  class Choice<MCInstPredicate condition, SchedWrite special>
    : SchedWriteVariant<[SchedVar<MCSchedPredicate<condition>, [special]>, SchedVar<NoSchedPred, [WriteALU]>]>;
  def MiniZeroIdiom : Choice<SameSources, MiniFree>;
  def MiniCMov : Choice<ReadsTwoFlags, MiniTwoUops>;
  def MiniLEA : Choice<HasThreeParts, MiniTwoUops>;
  def : InstRW<[MiniZeroIdiom], (instrs XOR32rr)>;
  def : InstRW<[MiniCMov], (instregex "CMOV(16|32|64)rr")>;
  def : InstRW<[MiniLEA], (instrs LEA64r)>;
  def : InstRW<[WriteALU], (instrs COPY)>;
  def : IsZeroIdiomFunction<[DepBreakingClass<[XOR32rr], SameSources>]>;
}

let SchedModel = SlowModel in {
  def SlowALU : ProcResource<4>;
  def : WriteRes<WriteALU, [SlowALU]>;
  def : WriteRes<WriteIMul, [SlowALU]> { let Latency = 9; let ReleaseAtCycles = [4]; }
  def : WriteRes<WriteLoad, [SlowALU]> { let Latency = 4; }
  def : ReadAdvance<ReadAfterLd, 4>;
  def : InstRW<[WriteALU], (instrs COPY)>;
}

def : ProcessorModel<"mini", MiniModel, [Feature64, FeatureCMOV]>;
def : ProcessorModel<"mini-slow", SlowModel, [Feature64, FeatureCMOV]>;

def MiniCounters : ProcPfmCounters {
  let CycleCounter = PfmCounter<"unhalted_core_cycles">;
  let UopsCounter = PfmCounter<"uops_issued:any">;
  let IssueCounters = [PfmIssueCounter<"MiniP0", "uops_dispatched_port:port_0">];
}
def : PfmCountersBinding<"mini", MiniCounters>;
