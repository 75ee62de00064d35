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
