# A multiply with a denormal result needs microcode on many Intel cores. A DEFREG of
# 9fc0 for MXCSR would flush denormals to zero.
# LLVM-EXEGESIS-DEFREG XMM0 0x1
# LLVM-EXEGESIS-DEFREG XMM1 0x3ff0000000000000
    mulsd %xmm1, %xmm0
