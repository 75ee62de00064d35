# The inner step of a long addition. Each iteration reads the carry of the last, so the harness's
# loop keeps the flags; and it sets the undeclared pointer back, so the walk stays in the cache.
    adcq (%rsi), %rax
    leaq 8(%rsi), %rsi
