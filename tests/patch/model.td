//=- X86SchedCore1.td - X86 Core1 Scheduling -----------------*- tablegen -*-=//
//
// A licence.
//
//===----------------------------------------------------------------------===//
//
// The model of core1, in the styles of LLVM's own.
//
//===----------------------------------------------------------------------===//

def Core1Model : SchedMachineModel {
  // The guide says that it dispatches four.
  let IssueWidth = 4;
  let MicroOpBufferSize = 128;
  let LoadLatency = 4;
  let CompleteModel = 0;
}

let SchedModel = Core1Model in {

// There are two ALUs.
def C1P0 : ProcResource<1>;
def C1P1 : ProcResource<1>;

def C1P01 : ProcResGroup<[C1P0, C1P1]>;
def C1Load : ProcResource<2>;

def : ReadAdvance<ReadAfterLd, Core1Model.LoadLatency>;

multiclass C1Pair<Foldable RW, list<ProcResourceKind> Ports, int Lat = 1, list<int> Res = [1],
                  int UOps = 1, int LoadUOps = 0> {
  defm : X86WriteRes<RW, Ports, Lat, Res, UOps>;
  defm : X86WriteRes<RW.Folded, !listconcat([C1Load], Ports), !add(Lat, Core1Model.LoadLatency),
                     !listconcat([1], Res), !add(UOps, LoadUOps)>;
}

defm : C1Pair<WriteALU, [C1P01]>; // Simple arithmetic.

// Multiplication takes 5 cycles.
defm : C1Pair<WriteIMul, [C1P1], 5>; // FIXME: a guess // Multiplication.

def C1Write_2c_1P0 : SchedWriteRes<[C1P0]> { let Latency = 2; }
def : SchedAlias<WriteShift, C1Write_2c_1P0>;
def : InstRW<[C1Write_2c_1P0], (instrs BSWAP64r)>;

def C1WriteSlow : SchedWriteRes<[C1P01]> {
  let Latency = 7;
}
def : InstRW<[C1WriteSlow], (instregex "^(OR|XOR)64rr")>;

foreach n = [3] in
defm : X86WriteRes<WritePOPCNT, [C1P1], n, [1], 1>;

def : IsZeroIdiomFunction<[
  DepBreakingClass<[OR64rr], CheckSameRegOperand<1, 2> >,
  DepBreakingClass<[XOR64rr, AND64rr], CheckSameRegOperand<1, 2> >
]>;

} // SchedModel
