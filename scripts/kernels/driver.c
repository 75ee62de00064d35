/* Times the real functions of a set of kernels, with nothing of the product's. Give the set's header with -include.
   For each it prints: its name, the offset of the hottest instruction, the cycles that each run of that
   instruction adds, and the NOPs a cycle beside the timings, which fall if another thread shares the core. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 300, CALLS = 24, CHAIN = 16384, NOPS = 512, NOP_TRIPS = 64, STEPPED = 128, LONGEST = 4096 };
enum { ROUNDS_BETWEEN_WARMINGS = 10 };

static _Alignas(4096) char pool[3][32768 + 4096];
#define A ((void *)pool[0])
#define B ((void *)(pool[1] + 1024))
#define C ((void *)(pool[2] + 2048))
#define FILL(type, array, value) for (size_t i = 0; i < 32768 / sizeof(type); i++) ((type *)array)[i] = value
#define REAL (1 + rand() % 1000 / 1e6)
#define LINK(k) (k < n ? (struct node *)B + k : NULL)

#define DEFINE(name, most, data, arguments) \
    static void fill_##name(size_t n) { data; } \
    static void call_##name(size_t n) { name arguments; }
KERNELS(DEFINE)
#define ROW(name, most, data, arguments) {#name, (char *)name, most, fill_##name, call_##name},
static const struct kernel {
    const char *name, *start;
    size_t most;
    void (*fill)(size_t), (*call)(size_t);
} kernels[] = {KERNELS(ROW)};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec % 1000 * 1e9 + time.tv_nsec;
}

static double chain(int length) {
    double start = now();
    long x = 1, y = 1;
    __asm__ volatile("" : "+r"(y));
    for (int i = 0; i < length; i += 16) {
#define ADD x += y; __asm__ volatile("" : "+r"(x));
#define ADD4 ADD ADD ADD ADD
        ADD4 ADD4 ADD4 ADD4
    }
    return now() - start;
}

static double nanoseconds_a_cycle(void) { return (chain(2 * CHAIN) - chain(CHAIN)) / CHAIN; }

static double nops(void) {
    double start = 0;
    for (int i = -2; i < NOP_TRIPS; i++) {
        if (!i) start = now();
        __asm__ volatile(".rept 512\nnop\n.endr");
    }
    return now() - start;
}

/* Without the fence, a call's chain would run beside the next one's. */
static void call(const struct kernel *kernel, size_t n) {
    kernel->call(n);
#ifdef __x86_64__
    __asm__ volatile("lfence" ::: "memory");
#else
    __asm__ volatile("dsb sy; isb" ::: "memory");
#endif
}

static double calls(const struct kernel *kernel, size_t n, double *slowest_nops) {
    kernel->fill(n);
    for (int i = 0; i < CALLS; i++) call(kernel, n);
    double before = nops(), start = now();
    for (int i = 0; i < CALLS; i++) call(kernel, n);
    double taken = (now() - start) / CALLS, after = nops();
    if (before > *slowest_nops) *slowest_nops = before;
    if (after > *slowest_nops) *slowest_nops = after;
    return taken;
}

/* A core that is rationed in current grants its full pace only to code that has kept asking for 2 ms. */
static void warm(const struct kernel *kernel) {
    double start = now();
    kernel->fill(kernel->most);
    while (now() - start < 3e6 && now() >= start) call(kernel, kernel->most);
}

/* Steps through one call in a child, and adds `sign` for each instruction that runs. */
static void count(const struct kernel *kernel, size_t n, int sign, int *counts) {
    kernel->fill(n);
    pid_t child = fork();
    if (!child) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        kill(getpid(), SIGSTOP);
        kernel->call(n);
        _exit(0);
    }
    for (int status; waitpid(child, &status, 0) == child && WIFSTOPPED(status);) {
        struct user_regs_struct registers;
        ptrace(PTRACE_GETREGSET, child, NT_PRSTATUS, &(struct iovec){&registers, sizeof registers});
#ifdef __x86_64__
        size_t offset = (char *)registers.rip - kernel->start;
#else
        size_t offset = (char *)registers.pc - kernel->start;
#endif
        if (offset < LONGEST) counts[offset] += sign;
        ptrace(PTRACE_SINGLESTEP, child, 0, 0);
    }
}

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

int main(int argc, char **argv) {
    for (const struct kernel *kernel = kernels; kernel < kernels + sizeof kernels / sizeof *kernels; kernel++) {
        int is_wanted = argc == 1, counts[LONGEST] = {0}, hottest = 0;
        for (int i = 1; i < argc; i++) is_wanted |= !strcmp(argv[i], kernel->name);
        if (!is_wanted) continue;
        count(kernel, STEPPED, 1, counts);
        count(kernel, STEPPED / 2, -1, counts);
        for (int offset = 0; offset < LONGEST; offset++)
            if (counts[offset] > counts[hottest]) hottest = offset;
        double iterations = kernel->most * 0.75 * counts[hottest] / (STEPPED / 2), rounds[ROUNDS][2];
        for (int i = 0; i < ROUNDS; i++) {
            if (i % ROUNDS_BETWEEN_WARMINGS == 0) warm(kernel);
            double slowest_nops = 0, before = nanoseconds_a_cycle();
            double added = calls(kernel, kernel->most, &slowest_nops) - calls(kernel, kernel->most / 4, &slowest_nops);
            double after = nanoseconds_a_cycle(), cycle = (before + after) / 2;
            /* An interrupted calibration would make the round seem the quietest, and its kernel too quick. */
            int is_calibrated = cycle > 0 && before < 1.02 * after && after < 1.02 * before;
            rounds[i][0] = is_calibrated ? slowest_nops / cycle : 1e9, rounds[i][1] = added / cycle / iterations;
        }
        /* The median of the tenth of the rounds that had the core most to themselves. */
        qsort(rounds, ROUNDS, sizeof *rounds, ascending);
        double quietest[ROUNDS / 10];
        for (int i = 0; i < ROUNDS / 10; i++) quietest[i] = rounds[i][1];
        qsort(quietest, ROUNDS / 10, sizeof *quietest, ascending);
        printf("%s %d %.4f %.2f\n", kernel->name, hottest, quietest[ROUNDS / 20], NOPS * NOP_TRIPS / rounds[ROUNDS / 10][0]);
        fflush(stdout);
    }
}
