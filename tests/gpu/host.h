/* What CUDA supplies, for a build of the same text that runs its threads one after another. */
#include <math.h>
#include <string.h>

#define __device__
#define __global__
#define __noinline__
#define __forceinline__ inline

static thread_local struct {
    unsigned x;
} blockIdx, blockDim, threadIdx;

/* CUDA promises these only to an ulp or two, even where the result is exact. */
static double short_of(double x) { return x - x == 0 ? nextafter(x, 0) : x; }
static double rough_pow(double x, double y) { return short_of(pow(x, y)); }
static double rough_log2(double x) { return short_of(log2(x)); }
static double rough_log10(double x) { return short_of(log10(x)); }

typedef unsigned long long word;
#define ATOMIC(name, result)                          \
    static word name(word *address, word x) {         \
        word old = *address;                          \
        return *address = (result), old;              \
    }
ATOMIC(atomicAdd, old + x)
ATOMIC(atomicMin, old < x ? old : x)
ATOMIC(atomicMax, old > x ? old : x)

/* A GPU promises no order, so a test may choose one. */
extern "C" void run_grid(void (*kernel)(void *), unsigned blocks, unsigned threads, void *argument,
                         int backwards) {
    blockDim.x = threads;
    for (unsigned i = 0, n = blocks * threads; i < n; i++) {
        unsigned number = backwards ? n - 1 - i : i;
        blockIdx.x = number / threads, threadIdx.x = number % threads;
        kernel(argument);
    }
}
