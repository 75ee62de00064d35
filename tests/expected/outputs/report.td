// Changes to Znver4Model (llvm-22.1.8) that fit measurements on znver4, the most important first.
// Append them to the model to try them. `pyexegesis model patch` puts the same values in the
// model's own lines, which is what reviewers want.
// It also serves znver5. --like CPU makes a separate model.
let SchedModel = Znver4Model in {

// These stand in for the model's own resources, which lack some of the ports.
def Zn4MeasuredLSU : ProcResource<4>;
def Zn4MeasuredAGU3 : ProcResource<1>;
def Zn4MeasuredALU4 : ProcResource<1>;
def Zn4MeasuredALU5 : ProcResource<1>;
def Zn4MeasuredLoad : ProcResource<4> { let Super = Zn4MeasuredLSU; }
def Zn4MeasuredAGU0123 : ProcResGroup<[Zn4AGU0, Zn4AGU1, Zn4AGU2, Zn4MeasuredAGU3]>;
def Zn4MeasuredALU012345 : ProcResGroup<[Zn4ALU0, Zn4ALU1, Zn4ALU2, Zn4ALU3, Zn4MeasuredALU4, Zn4MeasuredALU5]>;
def Zn4MeasuredInt : ProcResGroup<[Zn4ALU0, Zn4AGU0, Zn4ALU1, Zn4AGU1, Zn4ALU2, Zn4AGU2, Zn4ALU3, Zn4BRU1, Zn4MeasuredAGU3, Zn4MeasuredALU4, Zn4MeasuredALU5]>;
def Zn4MeasuredALU012 : ProcResGroup<[Zn4ALU0, Zn4ALU1, Zn4ALU2]>;

// MOV64rm latency op3.index->op0: measured 4.00, model 5.00
// MOV64rm latency op1.base->op0: measured 4.02, model 5.00
// MOV64rm inverse_throughput: measured 0.25, model 0.33
def Zn4MeasuredWrite_4c_1AGU0123_1Load : SchedWriteRes<[Zn4MeasuredAGU0123, Zn4MeasuredLoad]> { let Latency = 4; }
def : InstRW<[Zn4MeasuredWrite_4c_1AGU0123_1Load], (instrs MOV64rm)>;

// IMUL64rr inverse_throughput: measured 0.34, model 1.00
def Zn4MeasuredWrite_3c_1ALU012 : SchedWriteRes<[Zn4MeasuredALU012]> { let Latency = 3; }
def : InstRW<[Zn4MeasuredWrite_3c_1ALU012], (instrs IMUL64rr)>;

// ADD64rm inverse_throughput: measured 0.25, model 0.33
def Zn4MeasuredWrite_5c_1AGU0123_1ALU012345_1Load : SchedWriteRes<[Zn4MeasuredAGU0123, Zn4MeasuredALU012345, Zn4MeasuredLoad]> {
  let Latency = 5;
}
def Zn4MeasuredReadAdvance4 : SchedReadAdvance<4>;
def : InstRW<[Zn4MeasuredWrite_5c_1AGU0123_1ALU012345_1Load, Zn4MeasuredReadAdvance4], (instrs
    ADD64rm)>;

// VPADDDYrr latency op1->op0: measured 2.01, model 1.00
// VPADDDYrr latency op2->op0: measured 2.00, model 1.00
def Zn4MeasuredWrite_2c_1FPVAdd0123 : SchedWriteRes<[Zn4FPVAdd0123]> { let Latency = 2; }
def : InstRW<[Zn4MeasuredWrite_2c_1FPVAdd0123], (instrs VPADDDYrr)>;

// POPCNT64rr inverse_throughput: measured 0.17, model 0.25
def Zn4MeasuredWrite_1c_1ALU012345 : SchedWriteRes<[Zn4MeasuredALU012345]> { let Latency = 1; }
def : InstRW<[Zn4MeasuredWrite_1c_1ALU012345], (instrs POPCNT64rr)>;

}
