# An uncontended atomic. The prefix runs as written: take it away to see what it costs.
# LLVM-EXEGESIS-LIVEIN RDI
    lock incq (%rdi)
