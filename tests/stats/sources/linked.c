/* Code that reaches other code and data in each way that a linker fills in. */
extern int puts(const char *), atoi(const char *), next(void);
extern void exit(int), warn(int);
extern __attribute__((cold)) void complain(void);
static int counts[5000], total;
int shared[3000] = {1};
__thread int per_thread;

static __attribute__((noinline)) int first(const char *text) { return text[0] * next(); }
static __attribute__((noinline)) int second(const char *text) { return text[1] + next(); }

int calls_puts(const char *text) { return puts(text); }
int calls_atoi(const char *text) { return atoi(text); }
int calls_own(const char *text) { return calls_puts(text) + first(text) + second(text); }
void *pointer(int which) { return which ? (void *)shared : (void *)calls_own; }
/* With its address taken too, a function's stub is in .plt.got. */
void *taken(void) { return (void *)atoi; }

int reads_one(void) { return shared[2000]; }
int reads_another(void) { return shared[2001]; }
int updates(unsigned i) { return counts[4000] += counts[i] + total++ + per_thread; }
double scales(double x) { return x * 1.234567; }

void exits(void) { while (next()) if (next()) exit(1); }
void carries_on(void) { while (next()) if (next()) warn(1); }
void rarely(int n) { while (next()) if (next() == n) complain(); }

void vectors(int *restrict out, const int *p, int n) {
  for (int i = 0; i < n; i++) {
    int a = p[i], b = p[i + 9], c = p[i + 19], d = p[i + 33], e = p[i + 77];
    out[i] = (((a ^ b) + (c & d) * (e | a) + (a > b ? c : d)) ^ (a * 3 + b * 5 + c * 9 + e * 13)) + (d & 1234);
  }
}

static int (*choose(void))(const char *) { return total ? first : second; }
int chosen(const char *) __attribute__((ifunc("choose")));
int calls_chosen(const char *text) { return chosen(text) + 1; }
