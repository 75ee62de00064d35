# Labels and branches run as written. An iteration is the whole loop, so it must set its own counter.
    movl $100, %ecx
1:
    imulq %rax, %rax
    decl %ecx
    jnz 1b
