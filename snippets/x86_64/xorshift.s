# Marsaglia's xorshift64, in Intel syntax and with a macro: a chain of six one-cycle steps,
# and three moves that most cores eliminate.
# LLVM-EXEGESIS-DEFREG RAX 139408dcbbf7a44
.intel_syntax noprefix
.macro mix shift, count
    mov rdx, rax
    \shift rdx, \count
    xor rax, rdx
.endm
    mix shl, 13
    mix shr, 7
    mix shl, 17
