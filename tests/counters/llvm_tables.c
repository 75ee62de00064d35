// Prints the x86 counter tables of llvm-exegesis, a line for each event: CPU, kind, name and event.
// Debian ships the library without its headers, so the layouts of lib/Target.h are repeated here.
#include <stdio.h>

struct Issue { const char *event, *resource; };
struct Validation { int kind; const char *event; };
struct Counters {
  const char *cycles, *uops;
  const struct Issue *issue;
  unsigned issues;
  const struct Validation *validation;
  unsigned validations;
};
extern const struct { const char *cpu; const struct Counters *counters; } tables[CPUS];

static const char *const KINDS[] = {
    "instructions-retired", "l1d-cache-load-misses", "l1d-cache-store-misses",      "l1i-cache-load-misses",
    "data-tlb-load-misses", "data-tlb-store-misses", "instruction-tlb-load-misses", "branch-prediction-misses"};

int main(void) {
  for (int at = 0; at < CPUS; at++) {
    const char *cpu = tables[at].cpu;
    const struct Counters *own = tables[at].counters;
    if (own->cycles) printf("%s,cycles,,%s\n", cpu, own->cycles);
    if (own->uops) printf("%s,uops,,%s\n", cpu, own->uops);
    for (unsigned n = 0; n < own->issues; n++)
      printf("%s,issue,%s,%s\n", cpu, own->issue[n].resource, own->issue[n].event);
    for (unsigned n = 0; n < own->validations; n++)
      printf("%s,validation,%s,%s\n", cpu, KINDS[own->validation[n].kind], own->validation[n].event);
  }
}
