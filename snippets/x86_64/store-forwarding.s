# A load takes its value from the store before it. That is about 5 cycles, or none on a core that
# renames memory. Scheduling models leave this dependency out.
# LLVM-EXEGESIS-LIVEIN RDI
    movq %rax, (%rdi)
    movq (%rdi), %rax
