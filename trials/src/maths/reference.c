/* OpenCL's maths functions from the host's libm, in 113 bits.
 *
 *   reference NAME BITS FILE
 *
 * FILE holds three doubles for each call. Each call gives two results. */

#define _GNU_SOURCE
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef _Float128 Real;
#define PI M_PIf128

static int bits;

static Real rounded(Real x) { return bits == 16 ? (Real)(_Float16)x : bits == 32 ? (Real)(float)x : (Real)(double)x; }

static Real next(Real x, Real y) {
    if (bits > 16) return bits == 32 ? nextafterf(x, y) : nextafter(x, y);
    if (isnan(x) || isnan(y) || x == y) return x == y ? y : NAN;
    if (x == 0) return copysign(0x1p-24, y);
    union { _Float16 value; short pattern; } half = { x };
    half.pattern += (x < y) == (x > 0) ? 1 : -1;
    return half.value;
}

/* The angles are reduced exactly, so that zeros and poles are exact too. */
static Real sin_pi(Real x) {
    Real turn = remainderf128(x, 2), size = fabsf128(turn);
    return size == 0 || size == 1 ? copysignf128(0, x) : copysignf128(sinf128(PI * fminf128(size, 1 - size)), turn);
}
static Real cos_pi(Real x) { return sinf128(PI * (0.5 - fabsf128(remainderf128(x, 2)))); }

static Real power_of_positive(Real x, Real y) {
    int is_open = ((x == 0 || isinf(x)) && y == 0) || (x == 1 && isinf(y));
    return x < 0 || isnan(x) || isnan(y) || is_open ? NAN : powf128(fabsf128(x), y);
}
static Real root(Real x, Real n) {
    int is_odd = fmodf128(n, 2) != 0;
    return n == 0 || (x < 0 && !is_odd) ? NAN : copysignf128(powf128(fabsf128(x), 1 / n), is_odd ? x : 1);
}
static Real fraction(Real x) {
    if (x == 0 || !isfinite(x)) return isnan(x) ? x : copysignf128(0, x);
    return fminf128(x - floorf128(x), next(1, 0));
}
/* The low seven bits of the quotient, with its sign. */
static Real quotient(Real x, Real y) {
    if (isnan(remainderf128(x, y))) return 0;
    Real low = (fmodf128(x, 256 * y) - remainderf128(x, y)) / y;
    return fmodf128(rintf128(low), 128);
}
static Real by_size(Real x, Real y, Real larger, Real smaller, Real otherwise) {
    return fabsf128(x) > fabsf128(y) ? larger : fabsf128(x) < fabsf128(y) ? smaller : otherwise;
}

/* Where OpenCL leaves a second result open, it is NaN. */
#define FUNCTIONS                                                                                          \
    SAME(acos) SAME(acosh) SAME(asin) SAME(asinh) SAME(atan) SAME(atanh) SAME(cbrt) SAME(ceil) SAME(cos)   \
    SAME(cosh) SAME(erf) SAME(erfc) SAME(exp) SAME(exp2) SAME(exp10) SAME(expm1) SAME(fabs) SAME(floor)    \
    SAME(lgamma) SAME(log) SAME(log2) SAME(log10) SAME(log1p) SAME(logb) SAME(rint) SAME(round) SAME(sin)  \
    SAME(sinh) SAME(sqrt) SAME(tan) SAME(tanh) SAME(tgamma) SAME(trunc)                                    \
    BOTH(atan2) BOTH(copysign) BOTH(fdim) BOTH(fmod) BOTH(hypot) BOTH(ldexp) BOTH(pow) BOTH(remainder)     \
    F(acospi, acosf128(x) / PI, 0)                                                                         \
    F(asinpi, asinf128(x) / PI, 0)                                                                         \
    F(atanpi, atanf128(x) / PI, 0)                                                                         \
    F(atan2pi, atan2f128(x, y) / PI, 0)                                                                    \
    F(cospi, cos_pi(x), 0)                                                                                 \
    F(sinpi, sin_pi(x), 0)                                                                                 \
    F(tanpi, sin_pi(x) / cos_pi(x), 0)                                                                     \
    F(sincos, sinf128(x), cosf128(x))                                                                      \
    F(divide, x / y, 0)                                                                                    \
    F(recip, 1 / x, 0)                                                                                     \
    F(rsqrt, 1 / sqrtf128(x), 0)                                                                           \
    F(fma, bits == 64 ? fma(x, y, z) : bits == 32 ? fmaf(x, y, z) : x * y + z, 0)                          \
    F(mad, bits == 64 ? fma(x, y, z) : bits == 32 ? fmaf(x, y, z) : x * y + z, rounded(x * y) + z)         \
    F(fmax, x == y ? x : fmaxf128(x, y), x == y ? y : fmaxf128(x, y))                                      \
    F(fmin, x == y ? x : fminf128(x, y), x == y ? y : fminf128(x, y))                                      \
    F(maxmag, by_size(x, y, x, y, x == y ? x : fmaxf128(x, y)), by_size(x, y, x, y, x == y ? y : fmaxf128(x, y))) \
    F(minmag, by_size(x, y, y, x, x == y ? x : fminf128(x, y)), by_size(x, y, y, x, x == y ? y : fminf128(x, y))) \
    F(fract, fraction(x), floorf128(x))                                                                    \
    F(modf, modff128(x, &z), truncf128(x))                                                                 \
    F(frexp, frexpf128(x, &n), isfinite(x) ? n : 0)                                                        \
    F(ilogb, isnan(x) ? INT_MAX : x == 0 ? INT_MIN : ilogbf128(x), 0)                                      \
    F(lgamma_r, lgammaf128_r(x, &n), !isfinite(x) || (x <= 0 && x == floorf128(x)) ? NAN : n)              \
    F(nan, NAN, 0)                                                                                         \
    F(nextafter, next(x, y), 0)                                                                            \
    F(pown, powf128(x, y), 0)                                                                              \
    F(powr, power_of_positive(x, y), 0)                                                                    \
    F(rootn, root(x, y), 0)                                                                                \
    F(remquo, remainderf128(x, y), quotient(x, y))
#define SAME(name) F(name, name##f128(x), 0)
#define BOTH(name) F(name, name##f128(x, y), 0)

#define F(name, first, second)                                      \
    static void call_##name(Real x, Real y, Real z, Real *results) { \
        int n;                                                      \
        results[0] = first;                                         \
        results[1] = second;                                        \
    }
FUNCTIONS
#undef F

int main(int count, char **arguments) {
    void (*call)(Real, Real, Real, Real *) = NULL;
#define F(name, first, second) if (!strcmp(arguments[1], #name)) call = call_##name;
    FUNCTIONS
    bits = atoi(arguments[2]);
    FILE *file = fopen(arguments[3], "rb");
    if (!call || !file) return 1;
    for (double in[3]; fread(in, sizeof in, 1, file);) {
        Real results[2];
        call(in[0], in[1], in[2], results);
        fwrite(results, sizeof results, 1, stdout);
    }
}
