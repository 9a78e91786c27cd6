/* What every kernel shares: SIMD dispatch, and the counter-based hash. */
#ifndef STOCHAD_SIMD_H
#define STOCHAD_SIMD_H

/* The text for a GPU begins with gpu_dialect.h, which has its own version of this part. */
#ifndef STOCHAD_GPU
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* A function marked SIMD is compiled once for each instruction set, and the loader picks. */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#if __GNUC__ >= 12
#define SIMD __attribute__((target_clones("arch=x86-64-v4", "avx2", "default"), unused)) static
#else
#define SIMD __attribute__((target_clones("avx2", "default"), unused)) static
#endif
#else
#define SIMD static
#endif

/* STATIC marks a table, or a function that need not be inlined, which a GPU has too. */
#define STATIC static
#ifdef _MSC_VER
#define INLINE static __forceinline
#else
#define INLINE static inline __attribute__((always_inline))
#endif

/* GCC would unroll a loop over the lanes before it could vectorize it. */
#if defined(__GNUC__) && !defined(__clang__)
#define ROLLED _Pragma("GCC unroll 1")
#define INDEPENDENT _Pragma("GCC ivdep")
#else
#define ROLLED
#define INDEPENDENT
#endif
#define LANEWISE _Pragma("omp simd")

#ifdef __GNUC__
#define PREFETCH(address) __builtin_prefetch(address)
#define lowest_bit __builtin_ctz
#else
#define PREFETCH(address) ((void)0)
INLINE int lowest_bit(uint32_t bits) {
    int k = 0;
    while (!(bits >> k & 1)) k++;
    return k;
}
#endif
#endif

#define ONLY __restrict
#define EACH(i, n) for (ptrdiff_t i = 0; i < (n); i++)

/* Elements handled at a time by kernels that make several passes: they stay in the L1 cache. */
#define BLOCK 256

INLINE double finite_or_zero(double x) { return x - x == 0 ? x : 0; }

/* x if `keep` is 1 and 0 if it is 0, with no branch for the compiler to fall back on. */
INLINE double masked(double x, int64_t keep) {
    int64_t bits;
    memcpy(&bits, &x, sizeof x);
    bits &= -keep;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Casts for whole numbers below SMALL in size, which vectorize where the plain ones don't: adding
 * 1.5 * 2^52 leaves such a number in a double's low bits. */
#define SMALL ((int64_t)1 << 51)
#define SHIFTER 0x1.8p52
#define SHIFTER_BITS 0x4338000000000000ULL

INLINE double small_to_double(uint64_t x) {
    double shifted;
    x += SHIFTER_BITS;
    memcpy(&shifted, &x, sizeof x);
    return shifted - SHIFTER;
}

INLINE uint64_t small_to_int(double x) {
    uint64_t bits;
    x += SHIFTER;
    memcpy(&bits, &x, sizeof x);
    return bits - SHIFTER_BITS;
}

/* The SplitMix64 output function (Steele, Lea and Flood 2014), with Stafford's constants. */
INLINE uint64_t hash_at(uint64_t key, uint64_t counter) {
    uint64_t z = key + (counter + 1) * 0x9E3779B97F4A7C15ULL;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
    return z ^ (z >> 31);
}

/* An odd multiple of 2^-53: never 0 or 1, and 1 - u is exact and on the same grid. */
INLINE double uniform_at(uint64_t key, uint64_t counter) {
    uint64_t bits = (hash_at(key, counter) >> 12) | 0x3FF0000000000000ULL;
    double one_to_two;
    memcpy(&one_to_two, &bits, sizeof bits);
    return one_to_two - (1 - 0x1p-53);
}

#endif
