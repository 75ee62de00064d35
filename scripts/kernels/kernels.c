/* Twenty loops as people write them. Each works through n elements. */
#include "kernels.h"

static const uint8_t hex_digits[16] = "0123456789abcdef";
uint32_t crc_table[256];

void saxpy(size_t n, float *restrict y, const float *restrict x, float a) {
    for (size_t i = 0; i < n; i++) y[i] += a * x[i];
}

double dot(size_t n, const double *x, const double *y) {
    double sum = 0;
    for (size_t i = 0; i < n; i++) sum += x[i] * y[i];
    return sum;
}

long sum_ints(size_t n, const int *p) {
    long sum = 0;
    for (size_t i = 0; i < n; i++) sum += p[i];
    return sum;
}

void stencil(size_t n, double *restrict out, const double *restrict in) {
    for (size_t i = 1; i <= n; i++) out[i] = 0.25 * in[i - 1] + 0.5 * in[i] + 0.25 * in[i + 1];
}

void histogram(size_t n, uint32_t *restrict counts, const uint8_t *restrict p) {
    for (size_t i = 0; i < n; i++) counts[p[i]]++;
}

uint32_t crc32(size_t n, const uint8_t *p) {
    uint32_t crc = ~0u;
    while (n--) crc = crc_table[(crc ^ *p++) & 0xff] ^ crc >> 8;
    return ~crc;
}

uint64_t fnv1a(size_t n, const uint8_t *p) {
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < n; i++) hash = (hash ^ p[i]) * 0x100000001b3;
    return hash;
}

long find(size_t n, const int *p, int key) {
    for (size_t i = 0; i < n; i++)
        if (p[i] == key) return i;
    return -1;
}

unsigned hash_string(size_t n, const char *s) {
    unsigned hash = 5381;
    for (; *s; s++) hash = hash * 33 + *s;
    return hash;
}

long sum_list(size_t n, const struct node *node) {
    long sum = 0;
    for (; node; node = node->next) sum += node->value;
    return sum;
}

void prefix_sum(size_t n, float *restrict out, const float *restrict in) {
    float sum = 0;
    for (size_t i = 0; i < n; i++) out[i] = sum += in[i];
}

double horner(size_t n, const double *c, double x) {
    double value = 0;
    for (size_t i = n; i-- > 0;) value = value * x + c[i];
    return value;
}

void divide(size_t n, double *restrict out, const double *restrict x, const double *restrict y) {
    for (size_t i = 0; i < n; i++) out[i] = x[i] / y[i];
}

float gather(size_t n, const float *table, const int *index) {
    float sum = 0;
    for (size_t i = 0; i < n; i++) sum += table[index[i]];
    return sum;
}

void to_hex(size_t n, char *restrict out, const uint8_t *restrict p) {
    for (size_t i = 0; i < n; i++) {
        out[2 * i] = hex_digits[p[i] >> 4];
        out[2 * i + 1] = hex_digits[p[i] & 15];
    }
}

uint64_t xorshift(size_t n, uint64_t *out, uint64_t x) {
    for (size_t i = 0; i < n; i++) {
        x ^= x << 13, x ^= x >> 7, x ^= x << 17;
        out[i] = x;
    }
    return x;
}

int maximum(size_t n, const int *p) {
    int most = p[0];
    for (size_t i = 0; i < n; i++) most = p[i] > most ? p[i] : most;
    return most;
}

void advance(size_t n, struct particle *p, double step) {
    for (size_t i = 0; i < n; i++) p[i].x += step * p[i].v;
}

double sum_column(size_t n, const double *matrix, size_t width) {
    double sum = 0;
    for (size_t row = 0; row < n; row++) sum += matrix[row * width];
    return sum;
}

void reverse(size_t n, uint32_t *p) {
    for (uint32_t *q = p + 2 * n - 1; p < q; p++, q--) {
        uint32_t first = *p;
        *p = *q, *q = first;
    }
}
