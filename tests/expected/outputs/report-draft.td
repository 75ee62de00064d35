// A draft model for planted: PlantedModel (planted.td+d5de2975c103), fitted to 2 measured opcodes.
//   Give DraftPlantedModel to the CPU's ProcessorModel. Buffer sizes and penalties are copied, not
//   measured; register files, queues and dependency-breaking idioms are left to add.
def DraftPlantedModel : SchedMachineModel {
  let IssueWidth = 8;
  let MicroOpBufferSize = 128;
  let LoopMicroOpBufferSize = 0;
  let LoadLatency = 4;
  let HighLatency = 10;
  let MispredictPenalty = 10;
  let PostRAScheduler = 0;
  let CompleteModel = 0;
}

let SchedModel = DraftPlantedModel in {
  def DraftPlantedLoad : ProcResource<2>;
  def DraftPlantedP0 : ProcResource<1>;
  def DraftPlantedP1 : ProcResource<1>;
  def DraftPlantedP2 : ProcResource<1>;
  def DraftPlantedP3 : ProcResource<1>;
  def DraftPlantedALU : ProcResGroup<[DraftPlantedP0, DraftPlantedP1, DraftPlantedP2, DraftPlantedP3]>;
  def DraftPlantedP01 : ProcResGroup<[DraftPlantedP0, DraftPlantedP1]>;

  // TableGen wants values for each of the target's own writes and reads, though the InstRWs below leave
  // them only to opcodes that have none. !instances needs LLVM 21 or later.
  foreach write = !instances<SchedWrite>() in
    if !not(!or(!isa<SchedWriteRes>(write), !isa<SchedVariant>(write), !isa<WriteSequence>(write))) then
      def : WriteRes<write, []> { let Unsupported = 1; }
  foreach read = !instances<SchedRead>() in
    if !not(!or(!isa<SchedReadAdvance>(read), !isa<SchedVariant>(read))) then
      def : ReadAdvance<read, 0>;

  // Fits the measurements.
  def DraftPlantedWrite_ADD64rr : SchedWriteRes<[DraftPlantedALU]> {
    let Latency = 1;
    let ReleaseAtCycles = [1];
    let NumMicroOps = 1;
  }
  def : InstRW<[DraftPlantedWrite_ADD64rr], (instrs ADD64rr)>;

  // Fits the measurements.
  def DraftPlantedWrite_IMUL64rr : SchedWriteRes<[DraftPlantedP0]> {
    let Latency = 3;
    let ReleaseAtCycles = [4];
    let NumMicroOps = 3;
  }
  def : InstRW<[DraftPlantedWrite_IMUL64rr], (instrs IMUL64rr)>;

  // Not measured: as in PlantedModel.
  def DraftPlantedWrite_ADD64rm : SchedWriteRes<[DraftPlantedALU, DraftPlantedLoad]> {
    let Latency = 12;
    let ReleaseAtCycles = [1, 1];
    let NumMicroOps = 1;
  }
  def : InstRW<[DraftPlantedWrite_ADD64rm], (instrs ADD64rm)>;

  // Not measured: as in PlantedModel.
  def DraftPlantedWrite_IMUL32rr : SchedWriteRes<[DraftPlantedALU]> {
    let Latency = 1;
    let ReleaseAtCycles = [1];
    let NumMicroOps = 1;
  }
  def : InstRW<[DraftPlantedWrite_IMUL32rr], (instrs IMUL32rr, SUB64rr)>;

  // Not measured: as in PlantedModel.
  def DraftPlantedWrite_XOR64rr_Case0 : SchedWriteRes<[]> {
    let Latency = 0;
    let NumMicroOps = 1;
  }
  def DraftPlantedWrite_XOR64rr_Case1 : SchedWriteRes<[DraftPlantedP01]> {
    let Latency = 2;
    let ReleaseAtCycles = [1];
    let NumMicroOps = 1;
  }
  def DraftPlantedWrite_XOR64rr : SchedWriteVariant<[
    SchedVar<MCSchedPredicate<CheckSameRegOperand<1, 2>>, [DraftPlantedWrite_XOR64rr_Case0]>,
    SchedVar<NoSchedPred, [DraftPlantedWrite_XOR64rr_Case1]>
  ]>;
  def : InstRW<[DraftPlantedWrite_XOR64rr], (instrs XOR64rr)>;
}
