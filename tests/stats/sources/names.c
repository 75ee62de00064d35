/* Names that are operators, sizes or registers in Intel syntax, and one that is not ASCII. */
int and, mod, offset, si, word[8];

__attribute__((noinline)) int shr(int i) { return and + mod + offset + si + word[i] + word[3]; }
__attribute__((noinline)) int cx(int i) { return shr(i) + 1; }
int größe(int i) { return cx(i) * cx(i + 1); }
void *address(int i) { return i ? (void *)cx : (void *)&mod; }
