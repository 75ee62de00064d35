extern int may_throw(int);
struct Guard { Guard(); ~Guard(); };

// The inner loop is reached only by an exception, and belongs to the outer one.
extern "C" int retry(int n) {
  int total = 0;
  while (may_throw(n)) {
    try {
      Guard guard;
      total += may_throw(total);
    } catch (int) {
      while (may_throw(1)) total--;
    }
  }
  return total;
}
