// A few real x86 opcodes, for the model in model.td.
include "llvm/Target/Target.td"
include "X86Schedule.td"

def X86InstrInfo : InstrInfo;
def X86 : Target { let InstructionSet = X86InstrInfo; }

let Namespace = "X86" in
foreach name = ["RAX", "RCX", "EFLAGS"] in def name : Register<!tolower(name)>;
def GR64 : RegisterClass<"X86", [i64], 64, (add RAX, RCX)>;
defm : RemapAllTargetPseudoPointerOperands<GR64>;
def i64mem : Operand<iPTR> { let MIOperandInfo = (ops GR64, i8imm, GR64, i32imm, GR64); }

class Op<DAGOperand source, list<SchedReadWrite> rw> : Instruction, Sched<rw> {
  let Namespace = "X86";
  let OutOperandList = (outs GR64:$dst);
  let InOperandList = (ins GR64:$src1, source:$src2);
  let AsmString = NAME;
  let hasSideEffects = 0;
}
foreach name = ["ADD", "SUB", "AND", "OR", "XOR", "ADC"] in def name#"64rr" : Op<GR64, [WriteALU]>;
def ADD64rm : Op<i64mem, [WriteALULd, ReadAfterLd]>;
def IMUL64rr : Op<GR64, [WriteIMul]>;
def IMUL64rm : Op<i64mem, [WriteIMulLd, ReadAfterLd]>;
def SHLX64rr : Op<GR64, [WriteShift]>;
def BSWAP64r : Op<GR64, [WriteALU]>;
def POPCNT64rr : Op<GR64, [WritePOPCNT]>;
def POP64r : Op<GR64, [WriteALU]>;

include "X86SchedCore1.td"
def : ProcessorModel<"core1", Core1Model, []>;
def : ProcessorModel<"core2", Core1Model, []>;
include "X86PfmCounters.td"
