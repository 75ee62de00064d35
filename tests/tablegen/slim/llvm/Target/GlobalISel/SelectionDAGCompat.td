// Left out: see IR/Intrinsics.td.
