// Every construct of LLVM's machine model, on an out-of-order core, an in-order one and one with itineraries.
include "base.td"

def WriteALU : SchedWrite;
def WriteMul : SchedWrite;
def WriteHigh : SchedWrite;
def WriteLoad : SchedWrite;
def WriteVector : SchedWrite;
def WriteShift : SchedWrite;
def WriteLoadALU : WriteSequence<[WriteLoad, WriteALU]>;
def WriteThrice : WriteSequence<[WriteLoadALU, WriteMul], 3>;
def ReadALU : SchedRead;
def ReadAccumulator : SchedRead;
def IIC_Branch : InstrItinClass;
def IIC_ALU : InstrItinClass;

let Itinerary = IIC_ALU in {
  def ADD : Op, Sched<[WriteALU, ReadALU, ReadALU]>;
  def SUB : Op, Sched<[WriteALU, ReadALU, ReadALU]>;
  def XOR : Op, Sched<[WriteALU, ReadALU, ReadALU]>;
}
def MOV : Op, Sched<[WriteALU]>;
def CMP : Op, Sched<[WriteALU]>;
def SHL : Op, Sched<[WriteShift, ReadDefault, ReadALU]>;
def ADDm : Op, Sched<[WriteLoadALU, ReadALU]>;
def MAC : Op, Sched<[WriteMul, WriteHigh, ReadALU, ReadAccumulator]>;
def POLY : Op, Sched<[WriteThrice]>;
foreach width = [8, 16, 128] in def DIV#width : Op, Sched<[WriteMul]>;
def LDM : Op, Sched<[WriteLoad]>;
def LEA : Op, Sched<[WriteALU]>;
def CRC : Op, Sched<[WriteMul]>;
def ROT : Op, Sched<[WriteALU]>;
def VADD : Op, Sched<[WriteVector]>;
def VWIDE : Op, Sched<[WriteVector, WriteMul]>;
def VDOT : Op, Requires<[HasVector]>;
def BR : Op, Sched<[]> { let Itinerary = IIC_Branch; let hasNoSchedulingInfo = 1; }
def MARK : Op { let hasNoSchedulingInfo = 1; let isPseudo = 1; }

def SameSources : CheckSameRegOperand<1, 2>;
def IsSame : MCSchedPredicate<SameSources>;
def IsZero : MCSchedPredicate<CheckZeroOperand<3>>;
def IsSmall : MCSchedPredicate<CheckAll<[CheckIsImmOperand<3>, CheckImmOperandRange<3, 1, 4>]>>;
def IsIndexed : MCSchedPredicate<CheckAll<[CheckIsRegOperand<2>, CheckValidRegOperand<2>, CheckNumOperands<4>]>>;
def IsSpecial : MCSchedPredicate<CheckAny<[CheckRegOperand<1, R3>, CheckOpcode<[DIV16]>, FalsePred]>>;
def IsFast : FeatureSchedPredicate<FeatureFast>;

def BigModel : SchedMachineModel {
  let IssueWidth = 4;
  let MicroOpBufferSize = 96;
  let LoopMicroOpBufferSize = 28;
  let LoadLatency = 5;
  let HighLatency = 20;
  let MispredictPenalty = 14;
  let PostRAScheduler = 1;
  let UnsupportedFeatures = [HasVector];
  let CompleteModel = 0;
}
let SchedModel = BigModel in {
  def BigP0 : ProcResource<1>;
  def BigP1 : ProcResource<1>;
  def BigP5 : ProcResource<2>;
  def BigMemory : ProcResource<3> { let BufferSize = 24; }
  def BigLoad : ProcResource<2> { let Super = BigMemory; let BufferSize = 16; }
  def BigGather : ProcResource<1> { let Super = BigLoad; }
  def BigDivider : ProcResource<1> { let BufferSize = 0; }
  def BigP01 : ProcResGroup<[BigP0, BigP1]>;
  def BigP15 : ProcResGroup<[BigP1, BigP5]>;
  def BigP015 : ProcResGroup<[BigP0, BigP1, BigP5]> { let BufferSize = 40; }

  def BigIntegers : RegisterFile<128, [GPR, LowGPR], [1, 2], [1], 2, 1>;
  def BigFlags : RegisterFile<16>;
  def : RetireControlUnit<192, 6>;
  def : LoadQueue<BigLoad>;
  def : StoreQueue<BigMemory>;

  def : WriteRes<WriteALU, [BigP015]>;
  def : WriteRes<WriteMul, [BigP1]> { let Latency = 3; }
  def : WriteRes<WriteHigh, []> { let Latency = 4; let NumMicroOps = 0; }
  def : WriteRes<WriteLoad, [BigLoad]> { let Latency = 5; }
  def : WriteRes<WriteVector, [BigP01, BigGather]> { let ReleaseAtCycles = [2, 3]; let NumMicroOps = 2; }
  def : ReadAdvance<ReadALU, 0>;
  def : ReadAdvance<ReadAccumulator, 2, [WriteMul, WriteALU], [0, -1]>;

  def BigFree : SchedWriteRes<[]> { let Latency = 0; }
  def BigSlow : SchedWriteRes<[BigP0, BigDivider]> {
    let Latency = 18;
    let AcquireAtCycles = [0, 1];
    let ReleaseAtCycles = [1, 9];
  }
  def BigUnknown : SchedWriteRes<[BigP5]> { let Latency = -1; }
  def BigLate : SchedReadAdvance<-2, [BigSlow]>;

  def BigZeroIdiom : SchedWriteVariant<[SchedVar<IsSame, [BigFree]>, SchedVar<NoSchedPred, [WriteALU]>]>;
  def BigLateIfSame : SchedReadVariant<[SchedVar<IsSame, [BigLate]>, SchedVar<NoSchedPred, [ReadALU]>]>;
  def : InstRW<[BigZeroIdiom, BigLateIfSame], (instrs SUB, XOR)>;

  def BigShift : SchedWriteVariant<[
    SchedVar<IsZero, [BigZeroIdiom]>, SchedVar<IsSmall, [WriteALU]>, SchedVar<NoSchedPred, [WriteALU, WriteMul]>]>;
  def : SchedAlias<WriteShift, BigShift>;

  def BigDivide : SchedWriteVariant<[SchedVar<IsSpecial, [BigUnknown]>, SchedVar<NoSchedPred, [BigSlow]>]>;
  def : InstRW<[BigDivide], (instregex "^DIV(8|16)$", "DIV1[[:digit:]]{2}")>;

  let Variadic = 1 in
  def BigList : SchedWriteVariant<[SchedVar<IsZero, [WriteLoad]>, SchedVar<IsSmall, [WriteLoad, WriteLoadALU]>]>;
  def BigAddressThenList : WriteSequence<[WriteALU, BigList]>;
  def : InstRW<[BigAddressThenList], (instrs LDM)>;

  def BigAddress : SchedWriteVariant<[
    SchedVar<AllOfSchedPreds<[IsIndexed, NotSchedPred<IsZero>]>, [WriteMul]>,
    SchedVar<NoneOfSchedPreds<[IsIndexed, IsSmall]>, [BigFree]>,
    SchedVar<NoSchedPred, [WriteALU]>]>;
  def : InstRW<[BigAddress], (instrs LEA)>;

  def BigChecksum : SchedWriteVariant<[SchedVar<IsFast, [WriteALU]>, SchedVar<NoSchedPred, [BigSlow]>]>;
  def : InstRW<[BigChecksum], (instrs CRC)>;
  def : InstRW<[BigFree], (instrs COPY, (sub (instregex "MOV|CMP"), CMP))>;
  def : ItinRW<[BigZeroIdiom], [IIC_Branch]>;

  def : IsZeroIdiomFunction<[DepBreakingClass<[SUB, XOR], SameSources>]>;
  def : IsDepBreakingFunction<[DepBreakingClass<[CMP], SameSources, [0, 1]>]>;
  def : IsOptimizableRegisterMove<[InstructionEquivalenceClass<[MOV], TruePred>]>;
}

def Adder : ProcResourceKind;
def SmallModel : SchedMachineModel {
  let IssueWidth = 2;
  let MicroOpBufferSize = 0;
  let EnableIntervals = 1;
  let UnsupportedFeatures = [HasVector];
}
let SchedModel = SmallModel in {
  def SmallAdders : ProcResourceUnits<Adder, 2>;
  def SmallOther : ProcResource<1> { let BufferSize = 0; }
  def SmallSimple : SchedWriteRes<[SmallOther]> { let Latency = 2; let BeginGroup = 1; }
  def SmallAlone : SchedWriteRes<[SmallOther]> { let Latency = 6; let SingleIssue = 1; let RetireOOO = 1; }
  def SmallTwice : WriteSequence<[SmallSimple], 2>;
  def SmallEarly : SchedReadAdvance<1>;
  def : SchedAlias<WriteALU, SmallSimple>;
  def : SchedAlias<WriteMul, SmallAlone>;
  def : SchedAlias<WriteShift, SmallTwice>;
  def : SchedAlias<ReadALU, SmallEarly>;
  def : WriteRes<WriteHigh, []>;
  def : WriteRes<WriteLoad, [SmallOther]> { let Latency = 3; let EndGroup = 1; }
  def : WriteRes<WriteVector, []> { let Unsupported = 1; }
  def : ReadAdvance<ReadAccumulator, 0> { let Unsupported = 1; }
  def : InstRW<[SmallAlone], (instrs XOR, DIV8, COPY)>;
  def : ItinRW<[SmallSimple, SmallEarly], [IIC_Branch]>;
}

def Fetch : FuncUnit;
def Left : FuncUnit;
def Right : FuncUnit;
def Forward : Bypass;
def OldItineraries : ProcessorItineraries<[Fetch, Left, Right], [Forward], [
  InstrItinData<IIC_ALU, [InstrStage<1, [Fetch], 0>, InstrStage<2, [Left, Right]>], [3, 1, 1], [Forward, NoBypass]>,
  InstrItinData<IIC_Branch, [InstrStage<4, [Right], -1, Reserved>], [], [], -1>]>;

def : ProcessorModel<"big", BigModel, [FeatureBase]>;
def : ProcessorModel<"big2", BigModel, [FeatureFast]>;
def : ProcessorModel<"small", SmallModel, []>;
def : Processor<"old", OldItineraries, []>;
def : ProcessorModel<"generic", NoSchedModel, []>;
