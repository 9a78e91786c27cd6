/* What CUDA C++ needs in order to read the C of the other headers, with no header of its own. */
#define STOCHAD_GPU

#ifdef __CUDACC_RTC__
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
#define INFINITY __longlong_as_double(0x7FF0000000000000LL)
#define NAN __longlong_as_double(0x7FF8000000000000LL)
#else
#include <stddef.h>
#include <stdint.h>
#endif
#ifndef M_LN2
#define M_LN2 0.6931471805599453
#define M_LOG2E 1.4426950408889634
#define M_SQRT1_2 0.7071067811865476
#endif

#define STATIC static __device__
#define INLINE static __device__ __forceinline__
#define UNLIKELY(x) (x)
#define IS_CONSTANT(x) 0
#define UNROLLED _Pragma("unroll")
#define LANEWISE UNROLLED
#define FUSED fma
#define ALIGNED(address) __builtin_assume_aligned(address, 8)

/* CUDA's powers and logarithms may miss a result that is exact: its log2(8) is 2.9999999999999996.
   A program that truncates or compares one would then be another program. So a whole power is taken
   in twice the precision, and a logarithm is whole if that gives its argument back. */
STATIC __noinline__ double exact_pow(double x, double y) {
    double rough = y == 0.5 && x > 0 ? sqrt(x) : pow(x, y), size = fabs(rough);
    if (!(y == rint(y) && fabs(y) <= 1024 && size > 1e-290 && size < 1e290)) return rough;
    double high = 1, low = 0;
    for (int bit = 10; bit >= 0; bit--) {
        double square = high * high;
        low = fma(high, high, -square) + 2 * high * low, high = square;
        if (!((int)fabs(y) >> bit & 1)) continue;
        double product = high * x;
        low = fma(high, x, -product) + low * x, high = product;
    }
    return y >= 0 ? high + low : 1 / high + (fma(-high, 1 / high, 1.0) - low / high) / high;
}

INLINE double exact_log(double base, double x, double rough) {
    double whole = rint(rough);
    return fabs(rough - whole) < 1e-12 && exact_pow(base, whole) == x ? whole : rough;
}

#define pow exact_pow
#define exp2(x) exact_pow(2, x)
#define log2(x) exact_log(2, x, log2((double)(x)))
#define log10(x) exact_log(10, x, log10((double)(x)))

/* C's functions take doubles. Those of C++ would round a float's result, or refuse an integer. */
#define fabs(x) fabs((double)(x))
#define sqrt(x) sqrt((double)(x))
#define cbrt(x) cbrt((double)(x))
#define floor(x) floor((double)(x))
#define ceil(x) ceil((double)(x))
#define trunc(x) trunc((double)(x))
#define rint(x) rint((double)(x))
#define exp(x) exp((double)(x))
#define expm1(x) expm1((double)(x))
#define log(x) log((double)(x))
#define log1p(x) log1p((double)(x))
#define sin(x) sin((double)(x))
#define cos(x) cos((double)(x))
#define tan(x) tan((double)(x))
#define sinh(x) sinh((double)(x))
#define cosh(x) cosh((double)(x))
#define tanh(x) tanh((double)(x))
#define asin(x) asin((double)(x))
#define acos(x) acos((double)(x))
#define atan(x) atan((double)(x))
#define asinh(x) asinh((double)(x))
#define acosh(x) acosh((double)(x))
#define atanh(x) atanh((double)(x))
#define erf(x) erf((double)(x))
#define erfc(x) erfc((double)(x))
#define fmod(x, y) fmod((double)(x), (double)(y))
#define hypot(x, y) hypot((double)(x), (double)(y))
#define atan2(x, y) atan2((double)(x), (double)(y))
#define copysign(x, y) copysign((double)(x), (double)(y))

/* The vector type of GCC, which CUDA lacks. */
#if WIDTH > 1
struct tangent {
    double lanes[WIDTH];
    __device__ double &operator[](int64_t k) { return lanes[k]; }
};
#define NO_TANGENT tangent()
#define LANE_BY_LANE(lane)                                   \
    {                                                        \
        tangent out;                                         \
        UNROLLED for (int k = 0; k < WIDTH; k++) out[k] = lane; \
        return out;                                          \
    }
INLINE tangent operator+(tangent a, tangent b) LANE_BY_LANE(a[k] + b[k])
INLINE tangent operator-(tangent a, tangent b) LANE_BY_LANE(a[k] - b[k])
INLINE tangent operator-(tangent a) LANE_BY_LANE(-a[k])
INLINE tangent operator*(tangent a, double b) LANE_BY_LANE(a[k] * b)
INLINE tangent operator*(double a, tangent b) { return b * a; }
INLINE void operator+=(tangent &a, tangent b) { a = a + b; }
#endif
