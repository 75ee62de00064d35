// A comment `fault KIND SUBJECT` marks each line at which a problem must be reported.
include "base.td"

def WriteALU : SchedWrite;
def WriteMul : SchedWrite;
def WriteDiv : SchedWrite;
def WriteLoad : SchedWrite;
def WriteStore : SchedWrite;
def WriteLoop : SchedWrite; // fault circular WriteLoop
def WriteUnused : SchedWrite;
def ReadALU : SchedRead;
def ReadMul : SchedRead;
def IIC : InstrItinClass;

def ADD : Op, Sched<[WriteALU]>;
def SUB : Op, Sched<[WriteALU]>;
def NEG : Op, Sched<[WriteALU]>;
def MUL : Op, Sched<[WriteMul, ReadMul]>;
def DIV : Op, Sched<[WriteDiv]>;
def LOAD : Op, Sched<[WriteLoad]>;
def STORE : Op, Sched<[WriteStore]>;
def LOOP : Op, Sched<[WriteLoop]>;
def FAR : Op;
def FORGOTTEN : Op; // fault incomplete FORGOTTEN
def EXCUSED : Op, Requires<[HasVector]>;
def LATER : Op, Sched<[]>;

def Broken : SchedMachineModel { let UnsupportedFeatures = [HasVector]; } // fault missing-writeres WriteDiv, fault missing-readadvance ReadMul
def Forgotten : SchedMachineModel; // fault unused-model Forgotten
let SchedModel = Forgotten in def Elsewhere : ProcResource<1>;
def Stray : SchedWriteRes<[]>; // fault no-model Stray
def Nowhere : ProcResourceKind;

let SchedModel = Broken in {
  foreach n = 0-2 in def P#n : ProcResource<1>;
  def P01 : ProcResGroup<[P0, P1]>; // fault overlapping-groups P01
  def P12 : ProcResGroup<[P1, P2]>;
  def Fast : SchedWriteRes<[P0]>;
  def Slow : SchedWriteRes<[P1]> { let Latency = 9; }

  def : WriteRes<WriteALU, [P01]>;
  def : WriteRes<WriteMul, [P1]>;
  def : WriteRes<WriteMul, [P2]>; // fault duplicate-writeres WriteMul
  def : WriteRes<WriteStore, [P0, P1]> { let ReleaseAtCycles = [2]; } // fault bad-cycles WriteStore
  def : ReadAdvance<ReadALU, 1, [WriteUnused]>; // fault unused-write WriteUnused
  def : ReadAdvance<ReadALU, 2>; // fault duplicate-readadvance ReadALU
  def : SchedAlias<WriteLoad, Fast>;
  def : SchedAlias<WriteLoad, Slow>; // fault multiple-aliases WriteLoad
  def Again : WriteSequence<[WriteLoop]>;
  def : SchedAlias<WriteLoop, Again>;
  def Lost : SchedWriteRes<[Nowhere]>; // fault missing-resource Nowhere

  def : InstRW<[Fast], (instrs SUB, COPY)>;
  def : InstRW<[Slow], (instregex "SU.")>; // fault overlapping-instrw SUB
  def : InstRW<[Slow], (instregex "SQRT")>; // fault unmatched-instrw InstRW
  def : InstRW<[Slow], (instregex "NEG(")>; // fault unmatched-instrw InstRW
  def : InstRW<[Lost], (instrs FAR)>;
  def : ItinRW<[Fast], [IIC]>;
  def : ItinRW<[Slow], [IIC]>; // fault duplicate-itinrw IIC

  def : RetireControlUnit<64, 2>;
  def : RetireControlUnit<32, 2>; // fault multiple-retire-units RetireControlUnit
  def : LoadQueue<P0>;
  def : LoadQueue<P1>; // fault multiple-queues LoadQueue
  def NoRegisters : RegisterFile<0>; // fault empty-register-file NoRegisters
  def : IsZeroIdiomFunction<[DepBreakingClass<[SUB], TruePred>]>;
  def : IsZeroIdiomFunction<[DepBreakingClass<[ADD, SUB], TruePred>]>; // fault duplicate-idiom SUB
}

def : ProcessorModel<"broken", Broken, []>;
def : ProcessorModel<"broken", Broken, []>; // fault duplicate-processor ProcessorModel
