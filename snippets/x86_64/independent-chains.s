# Three chains overlap in one pipelined multiplier, so an iteration takes no longer than
# dependency-chain.s does with one.
# LLVM-EXEGESIS-DEFREG RBX 5
.irp chain, rax, rcx, rdx
    imulq %rbx, %\chain
.endr
