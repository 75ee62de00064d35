// Changes to Znver4Model (llvm-22.1.8) that fit measurements on znver4, the most important first.
// An opcode can have one InstRW in a model, so take it out of any that lists it already.
// It also serves znver5. `report --tablegen --like CPU` drafts a separate model.
let SchedModel = Znver4Model in {
  // For some rates, no resource of the model has the right number of units. Each of these stands in
  //   for the one that it is named after; if that one's own units or members are wrong, change it
  //   instead.
  def Zn4AGU012_x4 : ProcResource<4>;
  def Zn4ALU0123_x6 : ProcResource<6>;
  def Zn4ALU1_x3 : ProcResource<3>;
  def Zn4Load_x4 : ProcResource<4>;

  // Class WriteLoad, as measured on MOV64rm:
  // - latency op1.base->op0: measured 4.02, model 5.00
  // - latency op3.index->op0: measured 4.00, model 5.00
  // - inverse_throughput: measured 0.25, model 0.33
  def Znver4Measured_MOV64rm : SchedWriteRes<[Zn4AGU012_x4, Zn4Load_x4]> {
    let Latency = 4;
    let ReleaseAtCycles = [1, 1];
    let NumMicroOps = 1;
  }
  def : InstRW<[Znver4Measured_MOV64rm], (instrs MOV64rm)>;

  // Class WriteIMul64Reg, as measured on IMUL64rr:
  // - inverse_throughput: measured 0.34, model 1.00
  def Znver4Measured_IMUL64rr : SchedWriteRes<[Zn4ALU1_x3]> {
    let Latency = 3;
    let ReleaseAtCycles = [1];
    let NumMicroOps = 1;
  }
  def : InstRW<[Znver4Measured_IMUL64rr], (instrs IMUL64rr)>;

  // Class ADD16rm_ADD32rm_ADD64rm_ADD8rm_CMP16rm_CMP32rm_CMP64rm_CMP8rm_SUB16rm_SUB32rm_SU, as
  //   measured on ADD64rm:
  // - inverse_throughput: measured 0.25, model 0.33
  def Znver4Measured_ADD64rm : SchedWriteRes<[Zn4ALU0123, Zn4AGU012_x4, Zn4Load_x4]> {
    let Latency = 5;
    let ReleaseAtCycles = [1, 1, 1];
    let NumMicroOps = 1;
  }
  def Znver4Measured_ADD64rm_Read4 : SchedReadAdvance<4>;
  def : InstRW<[Znver4Measured_ADD64rm, Znver4Measured_ADD64rm_Read4], (instrs ADD64rm)>;

  // Class VPADDBYrr_VPADDDYrr_VPADDQYrr_VPADDWYrr, as measured on VPADDDYrr:
  // - latency op1->op0: measured 2.01, model 1.00
  // - latency op2->op0: measured 2.00, model 1.00
  def Znver4Measured_VPADDDYrr : SchedWriteRes<[Zn4FPFMisc0123]> {
    let Latency = 2;
    let ReleaseAtCycles = [1];
    let NumMicroOps = 1;
  }
  def : InstRW<[Znver4Measured_VPADDDYrr], (instrs VPADDDYrr)>;

  // Class WritePOPCNT, as measured on POPCNT64rr:
  // - inverse_throughput: measured 0.17, model 0.25
  def Znver4Measured_POPCNT64rr : SchedWriteRes<[Zn4ALU0123_x6]> {
    let Latency = 1;
    let ReleaseAtCycles = [1];
    let NumMicroOps = 1;
  }
  def : InstRW<[Znver4Measured_POPCNT64rr], (instrs POPCNT64rr)>;
}
