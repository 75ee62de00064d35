// timer LIBRARY NAME...: prints the cycles of an iteration of each loop, or nan if it faults.
// The library also has `cycle`, a chain of 100 additions, and `width`, whose NOPs show a busy sibling thread.
#include <dlfcn.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <x86intrin.h>

enum { ROUNDS = 61, TICKS = 30000, WORDS = 16384, FLUSH_DENORMALS = 0x8040 };
typedef void Loop(long iterations, void *memory);
static _Alignas(4096) float memory[WORDS];

static double ticks(Loop *loop, long iterations) {
  _mm_lfence();
  uint64_t start = __rdtsc();
  loop(iterations, memory + WORDS / 2);
  _mm_lfence();
  return __rdtsc() - start;
}

static double each(Loop *loop, long iterations) {
  ticks(loop, iterations);
  double few = ticks(loop, iterations);
  return (ticks(loop, 3 * iterations) - few) / (2 * iterations);
}

static int ascending(const void *a, const void *b) {
  return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

// The median of the third of the rounds in which the NOPs ran best, and their cycles.
static void report(Loop *loop, Loop *cycle, Loop *width) {
  double rounds[ROUNDS][2], best[ROUNDS / 3];
  ticks(loop, 4);
  long iterations = 2 + TICKS * 16 / ticks(loop, 16);
  for (int at = 0; at < ROUNDS; at++) {
    double before = each(width, 100), time = each(loop, iterations), tick = each(cycle, 100) / 100;
    rounds[at][0] = fmax(before, each(width, 100)) / tick;
    rounds[at][1] = time / tick;
  }
  qsort(rounds, ROUNDS, sizeof *rounds, ascending);
  for (int at = 0; at < ROUNDS / 3; at++) best[at] = rounds[at][1];
  qsort(best, ROUNDS / 3, sizeof *best, ascending);
  printf("%f %f\n", best[ROUNDS / 6], rounds[ROUNDS / 3][0]);
}

int main(int count, char **words) {
  void *library = dlopen(words[1], RTLD_NOW);
  if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
  for (int at = 0; at < WORDS; at++) memory[at] = 1;
  _mm_setcsr(_mm_getcsr() | FLUSH_DENORMALS);
  for (int at = 2, status; at < count; at++) {
    fflush(stdout);
    if (!fork()) {
      alarm(10);
      report(dlsym(library, words[at]), dlsym(library, "cycle"), dlsym(library, "width"));
      exit(0);
    }
    wait(&status);
    if (status) puts("nan 0");
  }
}
