#include <stddef.h>
#include <stdint.h>

struct node { struct node *next; long value; };
struct particle { double x, v; int id; float mass; };
extern uint32_t crc_table[256];

void saxpy(size_t n, float *restrict y, const float *restrict x, float a);
double dot(size_t n, const double *x, const double *y);
long sum_ints(size_t n, const int *p);
void stencil(size_t n, double *restrict out, const double *restrict in);
void histogram(size_t n, uint32_t *restrict counts, const uint8_t *restrict p);
uint32_t crc32(size_t n, const uint8_t *p);
uint64_t fnv1a(size_t n, const uint8_t *p);
long find(size_t n, const int *p, int key);
unsigned hash_string(size_t n, const char *s);
long sum_list(size_t n, const struct node *node);
void prefix_sum(size_t n, float *restrict out, const float *restrict in);
double horner(size_t n, const double *c, double x);
void divide(size_t n, double *restrict out, const double *restrict x, const double *restrict y);
float gather(size_t n, const float *table, const int *index);
void to_hex(size_t n, char *restrict out, const uint8_t *restrict p);
uint64_t xorshift(size_t n, uint64_t *out, uint64_t x);
int maximum(size_t n, const int *p);
void advance(size_t n, struct particle *p, double step);
double sum_column(size_t n, const double *matrix, size_t width);
void reverse(size_t n, uint32_t *p);

/* For the driver: a name, the most elements, which fit the first-level cache, the data, and the call. */
#define KERNELS(X) \
    X(saxpy, 2048, FILL(float, A, REAL); FILL(float, B, REAL), (n, A, B, 0.5f)) \
    X(dot, 1536, FILL(double, A, REAL); FILL(double, B, REAL), (n, A, B)) \
    X(sum_ints, 4096, FILL(int, A, rand()), (n, A)) \
    X(stencil, 1536, FILL(double, B, REAL), (n, A, B)) \
    X(histogram, 4096, FILL(uint8_t, B, rand()), (n, A, B)) \
    X(crc32, 2048, FILL(uint8_t, A, rand()); for (int i = 0; i < 256; i++) crc_table[i] = rand(), (n, A)) \
    X(fnv1a, 2048, FILL(uint8_t, A, rand()), (n, A)) \
    X(find, 4096, FILL(int, A, rand()), (n, A, -1)) \
    X(hash_string, 4096, FILL(char, A, i == n ? 0 : 'a' + rand() % 26), (n, A)) \
    X(sum_list, 1536, FILL(struct node, B, ((struct node){LINK(i + 1), i})), (n, B)) \
    X(prefix_sum, 2048, FILL(float, B, REAL), (n, A, B)) \
    X(horner, 2048, FILL(double, A, REAL), (n, A, 0.999)) \
    X(divide, 1024, FILL(double, B, REAL); FILL(double, C, REAL), (n, A, B, C)) \
    X(gather, 2048, FILL(float, A, REAL); FILL(int, B, rand() % 1024), (n, A, B)) \
    X(to_hex, 4096, FILL(uint8_t, B, rand()), (n, A, B)) \
    X(xorshift, 2048, , (n, A, 88172645463325252)) \
    X(maximum, 4096, FILL(int, A, rand()), (n, A)) \
    X(advance, 1024, FILL(struct particle, A, ((struct particle){REAL, REAL, i, 1})), (n, A, 0.01)) \
    X(sum_column, 384, FILL(double, A, REAL), (n, A, 8)) \
    X(reverse, 2048, FILL(int, A, rand()), (n, A))
