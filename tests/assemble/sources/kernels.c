static const int table[8] = {1, 5, 3, 9, 2, 8, 7, 4};
int total;
void report(void);

/* A constant, a table, a variable, two exits and a call. */
int look(const unsigned char *bytes, float *out, long count) {
    int sum = 0;
    for (long i = 0; i < count; i++) {
        if (!bytes[i])
            break;
        sum += table[bytes[i] & 7] + total;
        out[i] *= 1.1f;
    }
    report();
    return sum;
}
