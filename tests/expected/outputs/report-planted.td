// Changes to PlantedModel (planted.td+d5de2975c103) that fit measurements on planted, the most
//   important first.
// An opcode can have one InstRW in a model, so take it out of any that lists it already.
let SchedModel = PlantedModel in {
  // Class WriteIMul, as measured on IMUL64rr:
  // - latency op1->op0: measured 3.01, model 9.00
  // - latency op1->EFLAGS.CF: measured 3.00, model 9.00
  // - latency op1->EFLAGS.OF: measured 2.99, model 9.00
  // - latency op2->op0: measured 2.99, model 9.00
  def PlantedMeasured_IMUL64rr : SchedWriteRes<[PlP0]> {
    let Latency = 3;
    let ReleaseAtCycles = [4];
    let NumMicroOps = 3;
  }
  def : InstRW<[PlantedMeasured_IMUL64rr], (instrs IMUL64rr)>;
}
