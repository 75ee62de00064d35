// Labels and branches run as written. An iteration is the whole loop, so it must set its own counter.
    mov w2, #100
1:
    mul x0, x0, x0
    subs w2, w2, #1
    b.ne 1b
