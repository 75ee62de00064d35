# The snippet has a stack of its own, and runs at an address of its own.
# LLVM-EXEGESIS-MEM-DEF stack 4096 00
# LLVM-EXEGESIS-MEM-MAP stack 0x200000
# LLVM-EXEGESIS-DEFREG RSP 201000
# LLVM-EXEGESIS-SNIPPET-ADDRESS 300000
# LLVM-EXEGESIS-LOOP-REGISTER R9
    pushq %rbx
    popq %rcx
