# A load that is wider than the store before it must wait until the store reaches the cache.
# Compare store-forwarding.s.
# LLVM-EXEGESIS-LIVEIN RDI
    movb %al, 1(%rdi)
    movq (%rdi), %rax
