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

/* C's functions take doubles. Those of C++ would round a float's result, or refuse an integer. */
#define fabs(x) fabs((double)(x))
#define sqrt(x) sqrt((double)(x))
#define cbrt(x) cbrt((double)(x))
#define floor(x) floor((double)(x))
#define ceil(x) ceil((double)(x))
#define trunc(x) trunc((double)(x))
#define rint(x) rint((double)(x))
#define exp(x) exp((double)(x))
#define exp2(x) exp2((double)(x))
#define expm1(x) expm1((double)(x))
#define log(x) log((double)(x))
#define log2(x) log2((double)(x))
#define log10(x) log10((double)(x))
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
#define pow(x, y) pow((double)(x), (double)(y))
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
