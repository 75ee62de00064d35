// Changes to PlantedModel (planted.td+d5de2975c103) that fit measurements on planted, the most
// important first. Append them to the model to try them. `pyexegesis model patch` puts the same
// values in the model's own lines, which is what reviewers want.
let SchedModel = PlantedModel in {

// IMUL64rr latency op2->op0: measured 2.99, model 9.00
// IMUL64rr latency op1->EFLAGS.OF: measured 2.99, model 9.00
// IMUL64rr latency op2->EFLAGS.CF: measured 2.99, model 9.00
def PlMeasuredWrite_3c_4P0_3uops : SchedWriteRes<[PlP0]> {
  let Latency = 3;
  let ReleaseAtCycles = [4];
  let NumMicroOps = 3;
}
def : InstRW<[PlMeasuredWrite_3c_4P0_3uops], (instrs IMUL64rr)>;

}
