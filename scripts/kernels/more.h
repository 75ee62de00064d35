#include <stddef.h>
#include <stdint.h>

struct pixel { uint8_t r, g, b; };

void complex_product(size_t n, float *restrict out, const float *restrict x, const float *restrict y);
void to_gray(size_t n, uint8_t *restrict out, const struct pixel *restrict p);
int differences(size_t n, const uint8_t *a, const uint8_t *b);
void clamp(size_t n, float *x, float low, float high);
uint32_t adler32(size_t n, const uint8_t *p);
void to_upper(size_t n, char *restrict out, const char *restrict in);
size_t common_prefix(size_t n, const char *a, const char *b);
long count_bits(size_t n, const uint64_t *p);
void add_limbs(size_t n, uint64_t *out, const uint64_t *a, uint64_t factor);
double kahan(size_t n, const double *x);
void low_pass(size_t n, float *x, float a);
void scatter(size_t n, float *restrict out, const uint16_t *restrict index, const float *restrict in);
uint64_t remainders(size_t n, const uint32_t *p, uint32_t m);
void quantize(size_t n, int16_t *restrict out, const float *restrict in, float scale);
size_t compact(size_t n, int *restrict out, const int *restrict in, int least);
void swap_bytes(size_t n, uint32_t *p);
void fir(size_t n, float *restrict out, const float *restrict in);
size_t least_index(size_t n, const float *x);
int run_automaton(size_t n, const uint8_t *p, const uint8_t (*next)[256]);
void edit_row(size_t n, int *row, const char *s, char c);

/* For the driver: a name, the most elements, which fit the first-level cache, the data, and the call. */
#define KERNELS(X) \
    X(complex_product, 1024, FILL(float, B, REAL); FILL(float, C, REAL), (n, A, B, C)) \
    X(to_gray, 4096, FILL(uint8_t, B, rand()), (n, A, B)) \
    X(differences, 12288, FILL(uint8_t, A, rand()); FILL(uint8_t, B, rand()), (n, A, B)) \
    X(clamp, 4096, FILL(float, A, REAL), (n, A, 0, 2)) \
    X(adler32, 2048, FILL(uint8_t, A, rand()), (n, A)) \
    X(to_upper, 8192, FILL(char, B, 'a' + rand() % 26), (n, A, B)) \
    X(common_prefix, 4096, FILL(char, A, i % 100); FILL(char, B, i % 100), (n, A, B)) \
    X(count_bits, 2048, FILL(int, A, rand()), (n, A)) \
    X(add_limbs, 1024, FILL(int, A, rand()); FILL(int, B, rand()), (n, A, B, 88172645463325252)) \
    X(kahan, 2048, FILL(double, A, REAL), (n, A)) \
    X(low_pass, 2048, FILL(float, A, REAL), (n, A, 0.3f)) \
    X(scatter, 2048, FILL(uint16_t, B, rand() % 1024); FILL(float, C, REAL), (n, A, B, C)) \
    X(remainders, 2048, FILL(int, A, rand() % 1000), (n, A, 251)) \
    X(quantize, 4096, FILL(float, B, REAL), (n, A, B, 1000)) \
    X(compact, 2048, FILL(int, B, rand()), (n, A, B, 0)) \
    X(swap_bytes, 4096, FILL(int, A, rand()), (n, A)) \
    X(fir, 2048, FILL(float, B, REAL), (n, A, B)) \
    X(least_index, 4096, FILL(float, A, i ? REAL : 0), (n, A)) \
    X(run_automaton, 2048, FILL(uint8_t, A, rand()); FILL(uint8_t, B, rand() % 16), (n, A, B)) \
    X(edit_row, 2048, FILL(int, A, i); FILL(char, B, 'a' + rand() % 26), (n, A, B, 'e'))
