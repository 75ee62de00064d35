# A load whose result is its own next address: the latency of the first-level cache.
# Every word of the page holds the page's address.
# LLVM-EXEGESIS-MEM-DEF ring 4096 0000000000200000
# LLVM-EXEGESIS-MEM-MAP ring 0x200000
# LLVM-EXEGESIS-DEFREG RAX 200000
    movq (%rax), %rax
