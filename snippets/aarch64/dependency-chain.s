// One multiply feeds the next, so an iteration takes the multiplier's latency.
// LLVM-EXEGESIS-DEFREG X0 3
// LLVM-EXEGESIS-DEFREG X1 5
    mul x0, x0, x1
