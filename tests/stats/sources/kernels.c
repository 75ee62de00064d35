/* Each function has one property that the tests look for at every optimisation level. */
extern int outside(int);
extern void abort(void);
extern void consume(void *);
volatile int sink;
char large_array[1 << 30];
__thread int per_thread;

int leaf(int a, int b) { return a + b; }

void three_deep(int n) {
  for (int i = 0; i < sink; i++)
    for (int j = 0; j < sink; j++)
      for (int k = 0; k < sink; k++) outside(n);
}

#define CASE(n) case n: sink = outside(n * n) + n; break;
#define CASES CASE(0) CASE(1) CASE(2) CASE(3) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9) CASE(10) CASE(11) CASE(12)

void loop_behind_a_table(void) {
  while (sink) switch (outside(0)) {
    CASES
    case 4: while (outside(1)) sink++; break;
    case 13: sink *= 3; break;
    case 14: sink ^= 9; break;
    case 15: sink -= 77; break;
  }
}

void two_tables(int a, int b) {
  switch (a) { CASES case 4: sink--; }
  switch (b) { CASES case 4: sink++; }
}

int threaded(const unsigned char *code) {
  static const void *const handlers[] = {&&add, &&twice, &&call, &&stop};
  int value = 0;
  goto *handlers[*code++];
add: value += sink; goto *handlers[*code++];
twice: value *= 2; goto *handlers[*code++];
call: value = outside(value); goto *handlers[*code++];
stop: return value;
}

int through_pointer(int (*const table[])(int), int n) { return table[n](n); }

#define EACH(f) f(a) f(b) f(c) f(d) f(e) f(g) f(h) f(i) f(j) f(k) f(l) f(m) f(n) f(o) f(p) f(q)
#define TAKE(x) int x = sink;
#define GIVE(x) sink = x;
void crowded(void) {
  EACH(TAKE)
  while (outside(0)) { EACH(GIVE) }
}

int atomics(int *counter) {
  int old = __atomic_fetch_add(counter, 1, __ATOMIC_SEQ_CST);
  sink = per_thread;
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  return old;
}

int checked(int a, int b) {
  if (a < 0) abort();
  if (b) a = outside(a);
  if (a > 9) abort();
  return outside(a) + 1;
}

void large_frame(void) { char buffer[100000]; consume(buffer); sink = 0; }

void growing_frame(int n) { consume(__builtin_alloca(n)); sink = 0; }
