// Preloaded into llvm-exegesis, so that it writes results on a host with no counters.
// An event counts what the environment variable of its name says, or else 1.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct Request { struct perf_event_attr *attr; char **name; };  // the start of pfm_perf_encode_arg_t

int pfm_get_os_event_encoding(const char *event, int level, int os, struct Request *request) {
  request->attr->config = getenv(event) ? atoll(getenv(event)) : 1;
  if (request->name) *request->name = strdup(event);
  return 0;
}

long syscall_with_counters(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");
long syscall_with_counters(long number, long a, long b, long c, long d, long e, long f) {
  if (number != SYS_perf_event_open) return ((long (*)(long, ...))dlsym(RTLD_NEXT, "syscall"))(number, a, b, c, d, e, f);
  // Each word is the count, so the times enabled and running, where they are read, are equal.
  uint64_t words[64];
  for (int at = 0; at < 64; at++) words[at] = ((struct perf_event_attr *)a)->config;
  int file = memfd_create("counter", 0);
  return pwrite(file, words, sizeof words, 0) < 0 ? -1 : file;
}
