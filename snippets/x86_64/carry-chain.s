# The inner step of a long addition. The carry passes from one pass to the next, so the harness's
# loop keeps the flags; and it sets the undeclared pointer back, so the walk stays in the cache.
    adcq (%rsi), %rax
    leaq 8(%rsi), %rsi
