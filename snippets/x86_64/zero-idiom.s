# The renamer knows that xor of a register with itself gives zero, and cuts the chain.
# Make it `andl $0, %eax`, and an iteration takes the latency of both instructions.
    imull %eax, %eax
    xorl %eax, %eax
