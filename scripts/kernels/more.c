/* Twenty more, of other kinds. Each works through n elements. */
#include "more.h"

void complex_product(size_t n, float *restrict out, const float *restrict x, const float *restrict y) {
    for (size_t i = 0; i < 2 * n; i += 2) {
        out[i] = x[i] * y[i] - x[i + 1] * y[i + 1];
        out[i + 1] = x[i] * y[i + 1] + x[i + 1] * y[i];
    }
}

void to_gray(size_t n, uint8_t *restrict out, const struct pixel *restrict p) {
    for (size_t i = 0; i < n; i++) out[i] = (77 * p[i].r + 150 * p[i].g + 29 * p[i].b) >> 8;
}

int differences(size_t n, const uint8_t *a, const uint8_t *b) {
    int sum = 0;
    for (size_t i = 0; i < n; i++) sum += __builtin_abs(a[i] - b[i]);
    return sum;
}

void clamp(size_t n, float *x, float low, float high) {
    for (size_t i = 0; i < n; i++) {
        float raised = x[i] > low ? x[i] : low;
        x[i] = raised < high ? raised : high;
    }
}

uint32_t adler32(size_t n, const uint8_t *p) {
    uint32_t a = 1, b = 0;
    for (size_t i = 0; i < n; i++) a = (a + p[i]) % 65521, b = (b + a) % 65521;
    return b << 16 | a;
}

void to_upper(size_t n, char *restrict out, const char *restrict in) {
    for (size_t i = 0; i < n; i++) out[i] = in[i] >= 'a' && in[i] <= 'z' ? in[i] - 32 : in[i];
}

size_t common_prefix(size_t n, const char *a, const char *b) {
    size_t i = 0;
    while (i < n && a[i] == b[i]) i++;
    return i;
}

long count_bits(size_t n, const uint64_t *p) {
    long count = 0;
    for (size_t i = 0; i < n; i++) {
        uint64_t x = p[i] - (p[i] >> 1 & 0x5555555555555555);
        x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333);
        count += ((x + (x >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
    }
    return count;
}

void add_limbs(size_t n, uint64_t *out, const uint64_t *a, uint64_t factor) {
    unsigned __int128 carry = 0;
    for (size_t i = 0; i < n; i++) {
        carry += (unsigned __int128)a[i] * factor + out[i];
        out[i] = carry, carry >>= 64;
    }
}

double kahan(size_t n, const double *x) {
    double sum = 0, lost = 0;
    for (size_t i = 0; i < n; i++) {
        double term = x[i] - lost, next = sum + term;
        lost = next - sum - term, sum = next;
    }
    return sum;
}

void low_pass(size_t n, float *x, float a) {
    for (size_t i = 1; i <= n; i++) x[i] = a * x[i] + (1 - a) * x[i - 1];
}

void scatter(size_t n, float *restrict out, const uint16_t *restrict index, const float *restrict in) {
    for (size_t i = 0; i < n; i++) out[index[i]] = in[i];
}

uint64_t remainders(size_t n, const uint32_t *p, uint32_t m) {
    uint64_t sum = 0;
    for (size_t i = 0; i < n; i++) sum += p[i] % m;
    return sum;
}

void quantize(size_t n, int16_t *restrict out, const float *restrict in, float scale) {
    for (size_t i = 0; i < n; i++) out[i] = (int)(in[i] * scale + 0.5f);
}

size_t compact(size_t n, int *restrict out, const int *restrict in, int least) {
    size_t kept = 0;
    for (size_t i = 0; i < n; i++)
        if (in[i] >= least) out[kept++] = in[i];
    return kept;
}

void swap_bytes(size_t n, uint32_t *p) {
    for (size_t i = 0; i < n; i++) p[i] = __builtin_bswap32(p[i]);
}

void fir(size_t n, float *restrict out, const float *restrict in) {
    for (size_t i = 0; i < n; i++)
        out[i] = 0.1f * in[i] + 0.2f * in[i + 1] + 0.4f * in[i + 2] + 0.2f * in[i + 3] + 0.1f * in[i + 4];
}

size_t least_index(size_t n, const float *x) {
    size_t least = 0;
    for (size_t i = 1; i <= n; i++)
        if (x[i] < x[least]) least = i;
    return least;
}

int run_automaton(size_t n, const uint8_t *p, const uint8_t (*next)[256]) {
    int state = 0;
    for (size_t i = 0; i < n; i++) state = next[state][p[i]];
    return state;
}

void edit_row(size_t n, int *row, const char *s, char c) {
    int diagonal = row[0]++;
    for (size_t i = 1; i <= n; i++) {
        int above = row[i], best = diagonal + (s[i] != c), other = (above < row[i - 1] ? above : row[i - 1]) + 1;
        row[i] = best < other ? best : other, diagonal = above;
    }
}
