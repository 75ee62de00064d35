// A load whose result is its own next address: the latency of the first-level cache.
// X0 is not declared, so it points to memory that holds its own address.
    ldr x0, [x0]
