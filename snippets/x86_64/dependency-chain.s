# One multiply feeds the next, so an iteration takes the multiplier's latency: 3 cycles on most cores.
# LLVM-EXEGESIS-DEFREG RAX 3
# LLVM-EXEGESIS-DEFREG RBX 5
    imulq %rbx, %rax
