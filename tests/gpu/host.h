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
