// A draft model for planted: PlantedModel, fitted to 2 measured opcodes. Give MeasuredPlantedModel
// to the CPU's ProcessorModel. It has no register files, queues or idioms; with LLVM's source,
// `pyexegesis model patch --like` writes a whole model in that model's own style.
def MeasuredPlantedModel : SchedMachineModel {
  let IssueWidth = 8;
  let MicroOpBufferSize = 128;
  let LoopMicroOpBufferSize = 0;
  let LoadLatency = 4;
  let HighLatency = 10;
  let MispredictPenalty = 10;
  let PostRAScheduler = 0;
  let CompleteModel = 0;
}

let SchedModel = MeasuredPlantedModel in {

def MeasuredPlantedLoad : ProcResource<2>;
def MeasuredPlantedP0 : ProcResource<1>;
def MeasuredPlantedP1 : ProcResource<1>;
def MeasuredPlantedP2 : ProcResource<1>;
def MeasuredPlantedP3 : ProcResource<1>;
def MeasuredPlantedALU : ProcResGroup<[MeasuredPlantedP0, MeasuredPlantedP1, MeasuredPlantedP2, MeasuredPlantedP3]>;
def MeasuredPlantedP01 : ProcResGroup<[MeasuredPlantedP0, MeasuredPlantedP1]>;

// TableGen wants values for each of the target's own writes and reads, though the InstRWs below leave
// them only to opcodes that have none. !instances needs LLVM 21 or later.
foreach write = !instances<SchedWrite>() in
  if !not(!or(!isa<SchedWriteRes>(write), !isa<SchedVariant>(write), !isa<WriteSequence>(write))) then
    def : WriteRes<write, []> { let Unsupported = 1; }
foreach read = !instances<SchedRead>() in
  if !not(!or(!isa<SchedReadAdvance>(read), !isa<SchedVariant>(read))) then
    def : ReadAdvance<read, 0>;

// 0 of these 1 were measured.
def MeasuredPlantedWrite_12c_1ALU_1Load : SchedWriteRes<[MeasuredPlantedALU, MeasuredPlantedLoad]> { let Latency = 12; }
def : InstRW<[MeasuredPlantedWrite_12c_1ALU_1Load], (instrs ADD64rm)>;

// 1 of these 3 were measured.
def MeasuredPlantedWrite_1c_1ALU : SchedWriteRes<[MeasuredPlantedALU]> { let Latency = 1; }
def : InstRW<[MeasuredPlantedWrite_1c_1ALU], (instrs ADD64rr, IMUL32rr, SUB64rr)>;

// 1 of these 1 were measured.
def MeasuredPlantedWrite_3c_4P0_3uops : SchedWriteRes<[MeasuredPlantedP0]> {
  let Latency = 3;
  let ReleaseAtCycles = [4];
  let NumMicroOps = 3;
}
def : InstRW<[MeasuredPlantedWrite_3c_4P0_3uops], (instrs IMUL64rr)>;

// 0 of these 1 were measured.
def MeasuredPlantedWrite_0c : SchedWriteRes<[]> { let Latency = 0; }
def MeasuredPlantedWrite_2c_1P01 : SchedWriteRes<[MeasuredPlantedP01]> { let Latency = 2; }
def MeasuredPlantedWriteXOR64rr : SchedWriteVariant<[
  SchedVar<MCSchedPredicate<CheckSameRegOperand<1, 2>>, [MeasuredPlantedWrite_0c]>,
  SchedVar<NoSchedPred, [MeasuredPlantedWrite_2c_1P01]>,
]>;
def : InstRW<[MeasuredPlantedWriteXOR64rr], (instrs XOR64rr)>;

}
