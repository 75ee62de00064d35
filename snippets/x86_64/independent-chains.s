# Three chains overlap in one pipelined multiplier, so a pass takes no longer than
# dependency-chain.s does with one.
# LLVM-EXEGESIS-DEFREG RBX 5
.irp chain, rax, rcx, rdx
    imulq %rbx, %\chain
.endr
