/* The inner loop of the packed route. conv_packed.h includes this once for each instruction set. */

/* A few rows of sums stay in registers, while each term is one number of the input times a row of
   vectors. A sum is taken in the order of its terms, whatever the vectors' width. */
TARGET INLINE void VECTORED(multiply_rows)(int vectors, const TYPED(product_t) *ONLY m) {
    typedef REAL vector __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
    for (ptrdiff_t first = 0; first < m->rows; first += PRODUCT_ROWS) {
        const REAL *a[PRODUCT_ROWS];
        const vector *b = (const vector *)m->b;
        vector sums[PRODUCT_ROWS][4];
        UNROLLED EACH(i, PRODUCT_ROWS) {
            a[i] = m->a + m->a_rows[first + i];
            const vector *c = (vector *)(m->c + m->c_rows[first + i]);
            UNROLLED EACH(j, vectors) sums[i][j] = m->adds ? c[j] : (vector){0};
        }
        _Pragma("GCC unroll 2") EACH(k, m->terms) {
            ptrdiff_t offset = m->a_terms[k];
            UNROLLED EACH(i, PRODUCT_ROWS) {
                vector x = BROADCAST(a[i][offset]);
                UNROLLED EACH(j, vectors) {
                    /* Left to itself, GCC loads all the rows first, and runs out of registers. */
                    vector sum = sums[i][j];
                    __asm__ volatile(FUSED " %2, %1, %0" : "+v"(sum) : "v"(x), "v"(b[j]));
                    sums[i][j] = sum;
                }
            }
            b += vectors;
        }
        UNROLLED EACH(i, PRODUCT_ROWS) {
            vector *c = (vector *)(m->c + m->c_rows[first + i]);
            UNROLLED EACH(j, vectors) c[j] = sums[i][j];
        }
    }
}

TARGET static void VECTORED(multiply)(ptrdiff_t vectors, TYPED(product_t) m) {
    if (vectors == 1) VECTORED(multiply_rows)(1, &m);
    else if (vectors == 2 || VECTOR_BYTES < 64) VECTORED(multiply_rows)(2, &m);
    else VECTORED(multiply_rows)(4, &m);
}

#undef TARGET
#undef VECTORED
#undef VECTOR_BYTES
#undef BROADCAST
